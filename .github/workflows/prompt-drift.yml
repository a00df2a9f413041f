# Every night, compare new outputs with those stored in the baseline. Copy this file and edit `env`.
name: prompt-drift

env:
  BASELINE: data/complaints/baseline.jsonl
  SUITE: data/complaints/suite.yaml
  OPTIONS: "" # such as --redact --max-calls 5000
  PUBLISH_OUTPUTS: "false" # "true" saves raw outputs in a public repository, whose artifacts anyone can read
  # Where to install promptreg from: a git URL such as git+https://HOST/OWNER/promptreg@TAG, or a wheel's path. Set it
  # here or in the repository variable. `.` works only in promptreg's own repository. The PyPI name is another project's.
  PROMPTREG_SOURCE: ${{ vars.PROMPTREG_SOURCE || '.' }}

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  drift:
    name: prompt drift
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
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
      - name: Check for drift # it always samples new outputs, so there is no cache to restore
        id: judge
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL || 'https://api.openai.com/v1' }}
        run: |
          read -ra options <<< "$OPTIONS"
          promptreg drift "$BASELINE" --suite "$SUITE" "${options[@]}" \
            --out "$RUNNER_TEMP/verdict.json" --markdown "$RUNNER_TEMP/report.md" --junit "$RUNNER_TEMP/junit.xml"
      - name: Write the summary
        id: summary
        if: ${{ !cancelled() }}
        run: |
          if [ ! -s "$RUNNER_TEMP/report.md" ]; then
            echo "## No verdict: see the log. The key or the model may be gone." > "$RUNNER_TEMP/report.md"
          fi
          cat "$RUNNER_TEMP/report.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && (github.event.repository.private || env.PUBLISH_OUTPUTS == 'true' || contains(env.OPTIONS, '--redact')) }}
        with:
          name: prompt-drift-${{ github.run_attempt }}
          path: |
            ${{ runner.temp }}/verdict.json
            ${{ runner.temp }}/junit.xml
          if-no-files-found: ignore
