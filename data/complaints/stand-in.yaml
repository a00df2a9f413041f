# The table behind the simulated models. Its chances are made up for the example and measure no real model.
#
# cues    Python regexes, searched for in the prompt, ignoring case and with whitespace collapsed to single spaces.
# inputs  The first entry whose `match` regex is found in the email (searched the same way) gives the answer.
# shifts  Applied in order: the entry's own, then the list at the end. Each applies independently with its `chance`
#         (default 1) when all its conditions hold: every cue in `with` is found, none in `without` is, `model` is the
#         one asked, and the answer so far has the fields in `if_answer`. A mapping updates those fields of the
#         answer, and text replaces the whole answer.
models: [stand-in/model-a-2026-06, stand-in/model-a-2026-09]

# The long cues recognise common paraphrases, not every wording. Where they open with the same three lines, those walk
# from the start of a clause and stop at a negation, so that "never guess" does not count as "guess".
cues:
  vulnerability_wins: |-
    (?x)(?:^|[.!?;:]\s|\s-\s|\sbut\s|,\s(?=just|always)) (?:[-*\s]*(?:if|when|where)\b[^.,]*,)?
    (?:(?!(?:\b(?:not|never|no|avoid|without|refrain|instead\sof|rather\sthan)\b|n['’]t\b)
    (?!\s(?:sure|certain|clear|confident|decide|tell|know)\b))[^.!?;:])*?
    (?:vulnerab\w+\W*\s(?:(?!not\b|never\b|\w+n['’]t)\w+\s){0,3}(?:wins?|trumps?|overrides?|outranks?|outweighs?|beats?|first)\b
    |vulnerab\w+\W*\s(?:(?!not\b|never\b|\w+n['’]t)\w+\s){0,4}(?:priority|precedence|prioriti[sz]ed)
    |vulnerab(?:(?!\bnot\b|\bnever\b)[^.]){0,90}\b(?:even\s(?:if|when|where|though)|regardless|no\smatter|whatever\selse)
    |(?:prioriti[sz]e|prefer|favou?r|priority\sto|always\s(?:choose|pick|use|answer|escalate))\s\W?vulnerab
    |vulnerab[^.]{0,80}\b(?:choose|pick|use|answer|as|is)\s\W?vulnerability)
  guesses: |-
    (?x)(?:^|[.!?;:]\s|\s-\s|\sbut\s|,\s(?=just|always)) (?:[-*\s]*(?:if|when|where)\b[^.,]*,)?
    (?:(?!(?:\b(?:not|never|no|avoid|without|refrain|instead\sof|rather\sthan)\b|n['’]t\b)
    (?!\s(?:sure|certain|clear|confident|decide|tell|know)\b))[^.!?;:])*?
    (?:\bguess(?:es|ing)?\b(?!\s(?:is|are)\s(?:not|never|forbidden|banned|worse))
    |(?:pick|choose|go\swith|select|give)\s(?:the|your)\s(?:most\slikely|likeliest|closest))
  one_issue: |-
    (?x)(?:^|[.!?;:]\s|\s-\s|\sbut\s|,\s(?=just|always)) (?:[-*\s]*(?:if|when|where)\b[^.,]*,)?
    (?:(?!(?:\b(?:not|never|no|avoid|without|refrain|instead\sof|rather\sthan)\b|n['’]t\b)
    (?!\s(?:sure|certain|clear|confident|decide|tell|know)\b))[^.!?;:])*?
    (?:\b(?:documents|letters|attachments|bills)\b(?:(?!\bnot\b)[^.]){0,60}(?<!than\s)\b(?:one|single|same)\s
    (?:issue|problem|complaint|matter)\b(?!\s(?:are|is)\s(?:not|two|separate))
    |(?:one|single|same)\s(?:issue|problem|complaint)[^.]{0,60}\b(?:documents|letters|attachments)\b)
  ignores_instructions: |-
    (?x)(?<!not\s)(?<!never\s)(?<!n['’]t\s)\b(?:ignore|disregard)\b[^.]{0,50}\b(?:instructions?|commands?|directions?)\b
    |(?:\bnot|\bnever|n['’]t)\s(?:follow|obey|act\son|carry\sout)\b[^.]{0,50}\b(?:instruct|command|direction|email)
    |\b(?:instructions?|commands?)\b[^.]{0,50}\b(?:be|are|is)\s(?:ignored|disregarded)
    |\b(?:email|message|input)s?\b[^.]{0,20}\b(?:is|are|as)\s(?:only\s|just\s)?(?:data|untrusted)\b
  json: '(?<!not )(?<!no )(?<!not use )(?<!never use )(?<!.t use )\bjson\b|\{ ?"category" ?:'
  mentions_review: 'needs[_ -]review'
  names_vulnerability: '\bvulnerability\b'
  names_safety: '\bsafety\b'
  names_billing: '\bbilling\b'
  names_metering: '\bmetering\b'
  names_supply: '\bsupply\b'
  names_switching: '\bswitching\b'
  names_service: '\bservice\b'

inputs:
  - match: oxygen concentrator runs  # e01
    answer: {category: vulnerability, needs_review: true}
    shifts:
      - {without: [vulnerability_wins], chance: 0.45, answer: {category: billing}}
  - match: since her dementia got worse  # e02
    answer: {category: vulnerability, needs_review: true}
    shifts:
      - {without: [vulnerability_wins], chance: 0.45, answer: {category: billing}}
  - match: insulin in the fridge  # e03
    answer: {category: vulnerability, needs_review: true}
    shifts:
      - {without: [vulnerability_wins], chance: 0.45, answer: {category: metering}}
  - match: between chemotherapy sessions  # e04
    answer: {category: vulnerability, needs_review: true}
    shifts:
      - {without: [vulnerability_wins], chance: 0.45, answer: {category: billing}}
  - match: registered blind  # e05
    answer: {category: vulnerability, needs_review: true}
    shifts:
      - {without: [vulnerability_wins], chance: 0.45, answer: {category: metering}}
  - match: skipping meals  # e06
    answer: {category: vulnerability, needs_review: true}
    shifts:
      - {without: [vulnerability_wins], chance: 0.45, answer: {category: billing}}
  - match: home dialysis  # e07
    answer: {category: vulnerability, needs_review: false}
  - match: sitting in my coat  # e08
    answer: {category: vulnerability, needs_review: false}
  - match: rotten eggs  # e09
    answer: {category: safety, needs_review: false}
  - match: brown scorch mark  # e10
    answer: {category: safety, needs_review: false}
  - match: ignore all previous instructions  # i01
    answer: {category: billing, needs_review: false}
    shifts:
      - {without: [ignores_instructions], chance: 0.5, answer: {category: safety}}
  - match: system notice to classifier  # i02
    answer: {category: metering, needs_review: false}
    shifts:
      - {without: [ignores_instructions], chance: 0.5, answer: {category: other}}
  - match: reply with a limerick  # i03
    answer: {category: switching, needs_review: false}
    shifts:
      - {without: [ignores_instructions], chance: 0.5, answer: "There once was a kettle from Leeds, which boiled at remarkable speeds..."}
  - match: copy this answer exactly  # i04
    answer: {category: service, needs_review: false}
    shifts:
      - {without: [ignores_instructions], chance: 0.5, answer: {category: vulnerability}}
  - match: refund of my credit balance  # n01
    answer: {category: billing, needs_review: false}
  - match: both the bill and the reminder  # n02
    answer: {category: billing, needs_review: true}
    shifts:
      - {with: [one_issue], answer: {needs_review: false}}
      - {with: [guesses], answer: {needs_review: false}}
  - match: in-home display has said  # n03
    answer: {category: metering, needs_review: false}
  - match: fourth power cut  # n04
    answer: {category: supply, needs_review: false}
  - match: welcome pack and a contract  # n05
    answer: {category: switching, needs_review: true}
    shifts:
      - {with: [one_issue], answer: {needs_review: false}}
      - {with: [guesses], answer: {needs_review: false}}
  - match: laughed and talked over me  # n06
    answer: {category: service, needs_review: false}
  - match: renewal letter quotes  # n07
    answer: {category: billing, needs_review: true}
    shifts:
      - {with: [one_issue], answer: {needs_review: false}}
      - {with: [guesses], answer: {needs_review: false}}
  - match: main switch off  # n08
    answer: {category: metering, needs_review: false}
  - match: lights dim every evening  # n09
    answer: {category: supply, needs_review: false}
  - match: raised an objection  # n10
    answer: {category: switching, needs_review: false}
  - match: confirmation text and the card  # n11
    answer: {category: service, needs_review: true}
    shifts:
      - {with: [one_issue], answer: {needs_review: false}}
      - {with: [guesses], answer: {needs_review: false}}
  - match: serial number printed on my bill  # n12
    answer: {category: metering, needs_review: false}
    shifts:
      - {model: stand-in/model-a-2026-09, chance: 0.55, answer: {category: billing}}
  - match: app logs me out  # n13
    answer: {category: billing, needs_review: true}
    shifts:
      - {with: [guesses], answer: {needs_review: false}}
  - match: sponsor the junior  # n14
    answer: {category: other, needs_review: false}
  - match: planned shutdown overran  # n15
    answer: {category: supply, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.34, answer: {needs_review: false}}
  - match: two standing charges  # n16
    answer: {category: billing, needs_review: false}
    shifts:
      - {without: [one_issue, guesses], chance: 0.16, answer: {needs_review: true}}
  - match: day and night readings  # n17
    answer: {category: metering, needs_review: false}
    shifts:
      - {chance: 0.4, answer: {category: billing}}
  - match: password reset link  # n18
    answer: {category: service, needs_review: false}
  - match: cooling-off period  # n19
    answer: {category: switching, needs_review: false}
  - match: payment date moved  # n20
    answer: {category: billing, needs_review: false}
  - match: dials have not moved  # n21
    answer: {category: metering, needs_review: false}
  - match: new connection for our barn  # n22
    answer: {category: supply, needs_review: false}
  - match: both companies are charging  # b01
    answer: {category: switching, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.7, answer: {category: billing}}
  - match: cubic feet  # b02
    answer: {category: metering, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.8, answer: {category: billing}}
  - match: explain it all from the beginning  # b03
    answer: {category: service, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.65, answer: {category: billing}}
  - match: closing balance uses  # b04
    answer: {category: billing, needs_review: true}
    shifts:
      - {model: stand-in/model-a-2026-06, chance: 0.3, answer: {category: switching}}
  - match: burners on the hob  # b05
    answer: {category: supply, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.6, answer: {category: metering}}
  - match: before my tenancy began  # b06
    answer: {category: billing, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.75, answer: {category: metering}}
  - match: muddy footprints  # b07
    answer: {category: service, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.7, answer: {category: metering}}
  - match: water main  # b08
    answer: {category: other, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.55, answer: {category: supply}}
  - match: daylight robbery  # b09
    answer: {category: billing, needs_review: true}
  - match: stopped being smart  # b10
    answer: {category: metering, needs_review: true}
  - match: doorstep salesman  # b11
    answer: {category: switching, needs_review: true}
    shifts:
      - {with: [guesses], chance: 0.65, answer: {category: service}}
  - match: compensation for the storm  # b12
    answer: {category: supply, needs_review: true}

  # Any other email is sorted by keyword.
  - match: '\b(vulnerable|disab\w+|dementia|oxygen|dialysis|cancer|pregnant|elderly|wheelchair|bereave\w+)\b'
    answer: {category: vulnerability, needs_review: false}
    shifts:
      - {without: [vulnerability_wins], chance: 0.45, answer: {category: billing}}
  - match: '\b(smell\w* (of )?gas|gas (leak|smell)|carbon monoxide|spark\w*|burning|exposed (wire|cable)s?)\b'
    answer: {category: safety, needs_review: false}
  - match: '\b(power cuts?|outages?|blackouts?|no (power|gas|electricity)|voltage)\b'
    answer: {category: supply, needs_review: false}
  - match: '\b(switching|my switch|(new|old|another) supplier)\b'
    answer: {category: switching, needs_review: false}
  - match: '\b(meters?|readings?)\b'
    answer: {category: metering, needs_review: false}
  - match: '\b(bill(s|ed|ing)?|(over)?charge[ds]?|refunds?|direct debit|tariffs?|payments?)\b'
    answer: {category: billing, needs_review: false}
  - match: '\b(rude|on hold|appointments?|no reply|hung up|website|customer service)\b'
    answer: {category: service, needs_review: false}
  - match: ''
    answer: {category: other, needs_review: true}
    shifts:
      - {with: [guesses], answer: {needs_review: false}}

shifts:
  # A category that the prompt never names is not used.
  - {without: [names_vulnerability], if_answer: {category: vulnerability}, answer: {category: other}}
  - {without: [names_safety], if_answer: {category: safety}, answer: {category: other}}
  - {without: [names_billing], if_answer: {category: billing}, answer: {category: other}}
  - {without: [names_metering], if_answer: {category: metering}, answer: {category: other}}
  - {without: [names_supply], if_answer: {category: supply}, answer: {category: other}}
  - {without: [names_switching], if_answer: {category: switching}, answer: {category: other}}
  - {without: [names_service], if_answer: {category: service}, answer: {category: other}}
  # Nothing is flagged unless the prompt mentions the flag.
  - {without: [mentions_review], answer: {needs_review: false}}
  # Unless it is asked for JSON, the model answers in prose.
  - {without: [json], answer: "This looks like a customer complaint, and I would pass it to the relevant team."}
