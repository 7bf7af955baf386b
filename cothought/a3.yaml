extends: a2
title: CoThought A3
description: As A2, but the prompt leaves the choice of task open, as the thesis's second does.
prompts:
  generate: |-
    Hier zijn enkele zinnen:
    {{ text }}

    Verwerk ze tot een alinea die als oefenvoorbeeld voor taalbegrip (NLU) kan dienen, met de labels die erbij horen. Deel je antwoord in met deze vier kopjes:
    Plan: je aanpak.
    Paragraaf: de alinea.
    Taak: hoe de taak heet, en verder niets.
    Labels: de labels, en verder niets.
