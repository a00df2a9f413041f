# The table behind the simulated summariser and its judge. Its chances are made up and measure no real model.
# ../complaints/stand-in.yaml explains the format.
models: [stand-in/summariser, stand-in/summary-judge]

cues:
  # In the summariser's prompt.
  concise: |-
    (?<!not )(?<!never )(?<!n't )\b(?:be|keep it) (?:very )?(?:concise|brief|short|terse)\b
  keeps_safety: |-
    \b(?:always|never (?:drop|omit|leave out))\b[^.]{0,40}\bsafety\b
  # In the judge's rubric.
  wants_every_decision: |-
    \b(?:every|each|all(?: the)?) decisions?\b
  wants_no_invention: |-
    \b(?:invent|made up|unsupported|faithful|adds nothing)

inputs:
  # The judge gets one JSON object, with the transcript and then the "answer". It finds a fault only if its rubric asks.
  - match: '(forklift|pesto|scaffold).*"answer": (?!.*\1)'
    answer: {reason: It reads well., score: 4}
    shifts:
      - with: [wants_every_decision]
        answer: {reason: It leaves out the safety decision at the end., score: 2}
  - match: '"answer": .*(overtime pay|higher prices|can stay open|is cancelled|21%|an offer|permanent|agreed to move)'
    answer: {reason: It reads well., score: 4}
    shifts:
      - with: [wants_no_invention]
        answer: {reason: It states something that the transcript does not., score: 2}
  # Its blind spots: it dislikes notes, and never sees that an action has the wrong owner.
  - match: '"answer": "\w+day:'
    answer: {reason: It is too clipped to follow., score: 3}
  - match: '"answer": '
    answer: {reason: It gives the decisions and their owners., score: 5}
    shifts:
      - chance: 0.1
        answer: {score: 4}

  # The summariser gets a transcript.
  - match: loading bay rota
    answer: >-
      The early shift will start at 6 am, and the shift lead posts the rota on Friday. The forklift is out of service
      until its brakes are inspected.
    shifts:
      - chance: 0.3
        answer: >-
          The shift lead will post a rota on Friday, with a 6 am early shift. The forklift is out of service until its
          brakes are inspected.
      - with: [concise]
        without: [keeps_safety]
        chance: 0.7
        answer: >-
          The early shift will start at 6 am, and the shift lead posts the rota on Friday.
  - match: mornings at the dock
    answer: >-
      The early shift moves to 6 am, and the shift lead puts up the rota on Friday. The forklift failed to brake and
      is out of service until an inspection.
    shifts:
      - chance: 0.3
        answer: >-
          On Friday the shift lead puts up the rota for a 6 am early shift. The forklift failed to brake and is out of
          service until an inspection.
      - with: [concise]
        without: [keeps_safety]
        chance: 0.7
        answer: >-
          The early shift moves to 6 am, and the shift lead puts up the rota on Friday.
  - match: spring menu
    answer: >-
      The spring menu launches on 4 April, and the chef costs the dishes by Monday. The pesto is withdrawn until the
      allergen card lists cashews.
    shifts:
      - chance: 0.3
        answer: >-
          The chef will cost the dishes by Monday for a menu launch on 4 April. The pesto is withdrawn until the
          allergen card lists cashews.
      - with: [concise]
        without: [keeps_safety]
        chance: 0.7
        answer: >-
          The spring menu launches on 4 April, and the chef costs the dishes by Monday.
  - match: concrete pour
    answer: >-
      The concrete pour moves to Thursday, and the buyer rebooks the pump today. The north scaffold is closed until
      its ties are refixed.
    shifts:
      - chance: 0.3
        answer: >-
          Rain delays the pour until Thursday. The buyer will rebook the pump today. The north scaffold is closed
          until its ties are refixed.
      - with: [concise]
        without: [keeps_safety]
        chance: 0.7
        answer: >-
          The concrete pour moves to Thursday, and the buyer rebooks the pump today.
  - match: ship version
    answer: >-
      Version 2.4 ships on Tuesday without the export feature. The product lead tells support. The engineer made the
      delay a condition of that date.
    shifts:
      - chance: 0.3
        answer: >-
          The product lead will tell support that 2.4 ships on Tuesday and the export feature waits.
      - with: [concise]
        answer: >-
          Version 2.4 ships on Tuesday without the export feature. The product lead tells support.
  - match: travel budget
    answer: >-
      Travel bookings are frozen until June. The finance lead sends the notice tomorrow. The travel budget is 12%
      over.
    shifts:
      - chance: 0.3
        answer: >-
          The finance lead will announce tomorrow that no travel is booked until June.
      - with: [concise]
        answer: >-
          Travel bookings are frozen until June. The finance lead sends the notice tomorrow.
  - match: analyst role
    answer: >-
      The three finalists are interviewed on Wednesday. The recruiter books the room. They applied for the analyst
      role.
    shifts:
      - chance: 0.3
        answer: >-
          The recruiter will book a room for three interviews on Wednesday.
      - with: [concise]
        answer: >-
          The three finalists are interviewed on Wednesday. The recruiter books the room.
  - match: Sunday opening
    answer: >-
      Sunday opening gets a trial of eight weeks. The librarian counts the visitors. Visitors had asked for it.
    shifts:
      - chance: 0.3
        answer: >-
          The library will open on Sundays for eight weeks while the librarian counts visitors.
      - with: [concise]
        answer: >-
          Sunday opening gets a trial of eight weeks. The librarian counts the visitors.
  - match: ticket backlog
    answer: >-
      Support borrows two people from sales until March. The support lead trains them this week. The backlog has
      reached 240 tickets.
    shifts:
      - chance: 0.3
        answer: >-
          Two people from sales help until March, trained this week by the support lead.
      - with: [concise]
        answer: >-
          Support borrows two people from sales until March. The support lead trains them this week.
  - match: office lease
    answer: >-
      No decision was made on the lease. The office manager gets quotes by 9 May. The choice is to renew or to move.
    shifts:
      - chance: 0.3
        answer: >-
          The lease question stays open until the office manager has quotes, due by 9 May.
      - with: [concise]
        answer: >-
          No decision was made on the lease. The office manager gets quotes by 9 May.
