# CI runs the gate: a smoke selection on pushes, and the whole suite on pull requests.
# Copy this file, edit `env`, and make "prompt gate" a required check.
name: prompt-gate

env:
  PROMPT: data/complaints/prompts/v3.0.0.md
  SUITE: data/complaints/suite.yaml
  SMOKE: smoke # the tags, kinds, tiers or ids to run on pushes
  OPTIONS: "" # such as --redact --max-calls 5000
  PUBLISH_OUTPUTS: "false" # "true" saves raw outputs in a public repository, whose cache and artifacts anyone can read
  # Where to install promptreg from: a git URL such as git+https://HOST/OWNER/promptreg@TAG, or a wheel's path. Set it
  # here or in the repository variable. `.` works only in promptreg's own repository. The PyPI name is another project's.
  PROMPTREG_SOURCE: ${{ vars.PROMPTREG_SOURCE || '.' }}

# No path filters: a required check that they skip stays pending.
on:
  pull_request:
  push:
    branches: ["**"]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  gate:
    # Two names, so that a smoke run cannot satisfy the required check. No `if`: a skipped job counts as a success.
    name: ${{ github.event_name == 'pull_request' && 'prompt gate' || 'prompt smoke' }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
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
      - uses: actions/cache/restore@v5
        with:
          path: ${{ runner.temp }}/answers
          key: promptreg-${{ github.run_id }}-${{ github.run_attempt }} # cache entries are immutable, so each run adds one
          restore-keys: promptreg-
      - name: Run the gate
        id: judge
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL || 'https://api.openai.com/v1' }}
          DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
          BEFORE: ${{ github.event.before }}
        run: |
          read -ra options <<< "$OPTIONS"
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then
            base=HEAD^1 # the checkout is a merge commit, and its first parent is the base branch
          else
            options+=(--select "$SMOKE")
            if [ "$GITHUB_REF_NAME" != "$DEFAULT_BRANCH" ]; then
              base=$(git merge-base HEAD "origin/$DEFAULT_BRANCH")
            elif git cat-file -e "$BEFORE^{commit}" 2> /dev/null; then
              base=$BEFORE
            else
              echo "::warning::The commit before this push is gone, so the prompt is gated against itself."
              base=HEAD
            fi
          fi
          base=$(git rev-parse --short "$base")
          promptreg gate "$PROMPT" --suite "$SUITE" --base-ref "$base" --cache-dir "$RUNNER_TEMP/answers" "${options[@]}" \
            --out "$RUNNER_TEMP/verdict.json" --markdown "$RUNNER_TEMP/report.md" --junit "$RUNNER_TEMP/junit.xml"
      - uses: actions/cache/save@v5
        # Also after a blocked or cancelled run. The cache contains raw outputs even with --redact.
        if: ${{ always() && (github.event.repository.private || env.PUBLISH_OUTPUTS == 'true') }}
        with:
          path: ${{ runner.temp }}/answers
          key: promptreg-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Write the summary
        id: summary
        if: ${{ !cancelled() }}
        run: |
          if [ ! -s "$RUNNER_TEMP/report.md" ]; then
            echo "## No verdict: see the log. A pull request from a fork gets no key." > "$RUNNER_TEMP/report.md"
          fi
          cat "$RUNNER_TEMP/report.md" >> "$GITHUB_STEP_SUMMARY"
      - name: Comment on the pull request
        id: comment
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        continue-on-error: true # a read-only token must not change the verdict
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          export MARK="<!-- promptreg: $PROMPT -->"
          issues="repos/$GITHUB_REPOSITORY/issues"
          { printf '%s\n\n' "$MARK"; cat "$RUNNER_TEMP/report.md"; } > "$RUNNER_TEMP/comment.md"
          id=$(gh api --paginate "$issues/$NUMBER/comments" | jq -rs '
            [.[][] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK)))][0].id // empty')
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$RUNNER_TEMP/comment.md"
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field "body=@$RUNNER_TEMP/comment.md"
          fi
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && (github.event.repository.private || env.PUBLISH_OUTPUTS == 'true' || contains(env.OPTIONS, '--redact')) }}
        with:
          name: prompt-gate-${{ github.run_attempt }}
          path: |
            ${{ runner.temp }}/verdict.json
            ${{ runner.temp }}/junit.xml
          if-no-files-found: ignore
