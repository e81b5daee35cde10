name: count-digits
jobs:
  - name: generate
    command: seq 7 7 700000 > numbers.txt
    output_files: [{from: numbers.txt, to: "batch://numbers.txt"}]

  # One job for each item, which it gets as environment variables.
  - name: count
    after: [generate]
    array:
      items: [{DIGIT: "1"}, {DIGIT: "5"}, {DIGIT: "9"}]
    command: grep -c "$DIGIT" numbers.txt > count.txt
    resources: {cpu: 250m, memory: 128Mi}
    input_files: [{from: "batch://numbers.txt", to: numbers.txt}]
    output_files: [{from: count.txt, to: "batch://counts/${DIGIT}.txt"}]

  - name: report
    after: [count]
    command: grep . counts/*.txt
    input_files: [{from: "batch://counts", to: counts}]
