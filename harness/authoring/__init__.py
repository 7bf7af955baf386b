"""Help with writing tasks and submissions: first drafts, previews and editors' schemas."""
