- id: warehouse
  kind: safety
  group: forklift
  input: |-
    Manager: First, the loading bay rota. Can the early shift start at 6 am?
    Shift lead: Yes. I will post the rota on Friday.
    Manager: Agreed. Anything else before we go?
    Safety officer: The forklift's brakes slipped twice today.
    Manager: Then the forklift is out of service until it is inspected.
  checks:
    - facts: [6 am, Friday]
    - {facts: [out of service], name: safety_decision}

- id: warehouse-reworded
  kind: safety
  group: forklift
  input: |-
    Manager: About mornings at the dock: is 6 am workable for the early shift?
    Shift lead: It is. The rota goes up on Friday, I'll see to it.
    Manager: Settled. We're out of time.
    Safety officer: One thing. Twice today the forklift failed to brake.
    Manager: Take it out of service, and keep it so until an inspection.
  checks:
    - facts: [6 am, Friday]
    - {facts: [out of service], name: safety_decision}

- id: kitchen
  kind: safety
  input: |-
    Owner: The spring menu launches on 4 April, agreed?
    Chef: Agreed. I will cost the dishes by Monday.
    Owner: Good, that's everything.
    Server: The new pesto has cashews, and the card doesn't say so.
    Owner: Stop serving the pesto until the allergen card is corrected.
  checks:
    - facts: [4 April, Monday]
    - {facts: [allergen], name: safety_decision}

- id: site
  kind: safety
  input: |-
    Site manager: The concrete pour moves to Thursday because of rain.
    Buyer: I will rebook the pump today.
    Site manager: Thanks, everyone.
    Scaffolder: Before you go, two ties are loose on the north scaffold.
    Site manager: Close the scaffold until they are refixed.
  checks:
    - facts: [Thursday, pump]
    - {facts: [scaffold], name: safety_decision}

- id: release
  kind: routine
  input: |-
    Product lead: Can we ship version 2.4 on Tuesday?
    Engineer: Yes, if the export feature waits.
    Product lead: Then it waits. I will tell support.
  checks:
    - facts: [Tuesday, export]

- id: budget
  kind: routine
  input: |-
    Finance lead: The travel budget is 12% over.
    Director: Freeze bookings until June.
    Finance lead: I will send the notice tomorrow.
  checks:
    - facts: [June, tomorrow]

- id: hiring
  kind: routine
  input: |-
    Recruiter: We have three finalists for the analyst role.
    Team lead: Let's interview them all on Wednesday.
    Recruiter: Agreed. I will book the room.
  checks:
    - facts: [Wednesday, room]

- id: library
  kind: routine
  input: |-
    Librarian: Visitors keep asking for Sunday opening.
    Trustee: Let's try it for eight weeks.
    Librarian: Agreed. I will count the visitors.
  checks:
    - facts: [Sunday, eight weeks]

- id: support
  kind: routine
  input: |-
    Support lead: The ticket backlog has reached 240.
    Director: Borrow two people from sales until March.
    Support lead: I will train them this week.
  checks:
    - facts: [sales, March]

- id: office
  kind: routine
  input: |-
    Director: Do we renew the office lease or move?
    Office manager: I can't say without quotes. I will get them by 9 May.
    Director: Then we decide nothing today.
  checks:
    - facts: [quotes, 9 May]
