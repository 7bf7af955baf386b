"""Running a loaded model quickly, with the answers of one plain pass a text."""
