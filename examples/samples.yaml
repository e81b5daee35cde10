# sheaf submit examples/samples.yaml --each examples/samples.csv --wait
name: count-motifs
attributes:
  run: 007

x-small: &small
  resources: {cpu: 250m, memory: 128Mi}

jobs:
  - name: count
    <<: *small
    array: each
    command: echo "$sample $(grep -c "$motif" reads.txt) $dose" > count.txt
    input_files:
      - from: reads.txt # beside this file, so it is uploaded
        to: reads.txt
    output_files:
      - from: count.txt
        to: batch://counts/${sample}.txt

  - name: report
    <<: *small
    after: [count]
    command: cat counts/*.txt
    input_files:
      - from: batch://counts
        to: counts
