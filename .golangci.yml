version: "2"

run:
  tests: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: atomic
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: identical-branches
        - name: receiver-naming
        - name: time-equal
        - name: unconditional-recursion
        - name: unreachable-code
        - name: waitgroup-by-value
    staticcheck:
      # The defaults, less the QF group, which suggests rewrites and finds no faults.
      checks: [all, -QF*, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022]
  exclusions:
    presets:
      - common-false-positives
      - std-error-handling # Close, Flush, os.Remove and the print functions

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
