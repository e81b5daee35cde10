# Calls the variants of each row of samples.csv, as a scientist would write it.
name: variants

x-small: &small
  resources: {cpu: 1, memory: 512Mi}

jobs:
  - name: index
    <<: *small
    command: |
      bwa index ref/genome.fa
      samtools faidx ref/genome.fa
    input_files:
      - {from: genome.fa, to: ref/genome.fa}
    output_files:
      - {from: ref, to: "batch://ref"}

  - name: align
    <<: *small
    array: each
    after: [index]
    command: |
      bwa mem -t "$SHEAF_CPUS" -R "@RG\tID:$sample\tSM:$sample" ref/genome.fa reads.fq.gz | samtools view -b > raw.bam
      samtools sort -o sorted.bam raw.bam
    input_files:
      - {from: "batch://ref", to: ref}
      - {from: "${fastq}", to: reads.fq.gz}
    output_files:
      - {from: sorted.bam, to: "batch://bam/${sample}.bam"}

  - name: call
    <<: *small
    array: each
    after_each: [align]
    command: bcftools mpileup -f ref/genome.fa sorted.bam | bcftools call -mv > calls.vcf
    input_files:
      - {from: "batch://ref", to: ref}
      - {from: "batch://bam/${sample}.bam", to: sorted.bam}
    output_files:
      - {from: calls.vcf, to: "batch://vcf/${sample}.vcf"}

  - name: report
    <<: *small
    after: [call]
    command: |
      for vcf in vcf/*.vcf; do
        count=$(bcftools view -H "$vcf" | wc -l)
        echo "$(basename "$vcf" .vcf)" $count
      done > report.txt
    input_files:
      - {from: "batch://vcf", to: vcf}
    output_files:
      - {from: report.txt, to: "batch://report.txt"}
