# CI only checks a committed verdict, and needs no key.
# Copy this file, edit `env`, and make "prompt verify" a required check.
name: prompt-verify

env:
  VERDICT: data/complaints/verdict.json
  TARGET: data/complaints/prompts/v3.1.0.md # what you deploy: a prompt file, FILE@MODEL or module:name
  OPTIONS: "" # such as --redact
  # Where to install promptreg from: a git URL such as git+https://HOST/OWNER/promptreg@TAG, or a wheel's path. Set it
  # here or in the repository variable. `.` works only in promptreg's own repository. The PyPI name is another project's.
  PROMPTREG_SOURCE: ${{ vars.PROMPTREG_SOURCE || '.' }}

# No path filters: a required check that they skip stays pending.
on:
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  verify:
    name: prompt verify
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # the checkout is a merge commit, and its first parent is the base branch
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - name: Install promptreg
        run: |
          case "$PROMPTREG_SOURCE" in
            */* | *.whl | *.tar.gz) ;;
            .) grep -qsx 'name = "promptreg"' pyproject.toml ;;
            *) false ;;
          esac || {
            echo "::error::Set the repository variable PROMPTREG_SOURCE to promptreg's git URL or a wheel's path."
            exit 2
          }
          python -m pip install --quiet "$PROMPTREG_SOURCE"
      - name: Verify the verdict
        id: judge
        run: |
          read -ra options <<< "$OPTIONS"
          base=$(git rev-parse --short HEAD^1)
          promptreg verify "$VERDICT" --target "$TARGET" --base-ref "$base" --markdown "$RUNNER_TEMP/report.md" "${options[@]}"
      - name: Write the summary
        id: summary
        if: ${{ !cancelled() }}
        run: |
          if [ ! -s "$RUNNER_TEMP/report.md" ]; then
            echo "## No verdict: see the log. It may be stale: run the gate again, and commit it." > "$RUNNER_TEMP/report.md"
          fi
          cat "$RUNNER_TEMP/report.md" >> "$GITHUB_STEP_SUMMARY"
