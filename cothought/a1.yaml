# This has not been run. The thesis used Gemini 1.0 Pro, which is retired, and Google Translate.
# Check that the chat model is still offered, and its prices, and look at --dry-run first.
title: CoThought A1
description: All of BabyLM's 100M words, translated. The prompt lists the tasks of the DUMB benchmark, as the thesis's sixth does.
model:
  backend: openai
  name: gpt-6-luna
  reasoning_effort: none # Reasoning would use up the reply's tokens.
  max_completion_tokens: 768
  prices: {input: 0.10, output: 0.50} # From developers.openai.com/api/docs/models/gpt-6-luna
parts:
  - {corpus: babylm-other, translate: true}
  - {corpus: babylm-stories, translate: true}
prompts:
  translate: |-
    Zet de Engelse regels hieronder om in natuurlijk Nederlands, regel voor regel. Antwoord met niets dan de vertaling.

    {{ text }}
  generate: |-
    Onderaan staan enkele zinnen. Verwerk ze tot een alinea die als oefenvoorbeeld voor taalbegrip (NLU) kan dienen, en bepaal welke labels daarbij horen.

    Deel je antwoord in met deze vier kopjes:
    Plan: kort hoe je te werk gaat.
    Paragraaf: de alinea die je van de zinnen maakt.
    Taak: slechts één naam uit deze lijst: woordsoorten benoemen, eigennamen herkennen, woordbetekenis bepalen, verwijswoorden oplossen, oorzaak en gevolg, logische gevolgtrekking, sentimentanalyse, beledigende taal herkennen, vragen beantwoorden.
    Labels: slechts de labels bij jouw alinea, zoals positief of negatief, of de soorten eigennamen.

    Zinnen:
    {{ text }}
  score: |-
    Beoordeel hoe goed de onderstaande tekst samenhangt, met een heel getal van 1 tot 10. Licht je oordeel kort toe, en zet op de slotregel "Coherentiescore:" met daarachter het getal.

    {{ text }}
