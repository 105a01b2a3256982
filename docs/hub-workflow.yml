# Enters a forecast hub every week. Copy this to .github/workflows/weekahead.yml in a repository of your own that
# holds team.toml, and fill in the lines under `env`. docs/hubs.md explains each step.
name: Weekly forecast

on:
  schedule:
    # Wednesday afternoon and evening in the eastern US, as the data comes at no fixed hour. Times are UTC.
    - cron: "17 17,19,21,23 * * 3"
    - cron: "17 1 * * 4"
  workflow_dispatch:

env:
  HUB: cdcepi/FluSight-forecast-hub
  FORK: YOUR-ACCOUNT/FluSight-forecast-hub
  WEEKAHEAD: git+https://github.com/YOUR-ACCOUNT/weekahead
  HISTORY: ilinet # for the COVID-19 hub: nhsn --target covid

permissions:
  contents: read

concurrency: weekly-forecast

jobs:
  submit:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4

      - name: Pull the hub
        uses: actions/checkout@v4
        with:
          repository: ${{ env.HUB }}
          path: hub
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install weekahead
        run: pip install "$WEEKAHEAD"

      - name: Get the history, unless this repository keeps a copy
        env:
          DELPHI_EPIDATA_KEY: ${{ secrets.DELPHI_EPIDATA_KEY }}
        run: |
          read -ra source <<< "$HISTORY"
          test -f history.parquet || weekahead fetch "${source[@]}" --out history.parquet

      - name: Forecast the open round
        id: submit
        run: |
          code=0
          weekahead submit hub --live --samples --config team.toml --history history.parquet --out hub --run run || code=$?
          case $code in
            0) echo "written=true" >> "$GITHUB_OUTPUT" ;;
            3) echo "::notice::The data is not out yet. The next run will try again." ;;
            4) echo "::notice::No round is open today." ;;
            *) exit "$code" ;;
          esac

      - name: Check the files, and draw the report
        if: steps.submit.outputs.written
        run: |
          git -C hub add --all
          git -C hub diff --cached --name-only | while read -r file; do weekahead check hub "hub/$file"; done
          weekahead report run

      - name: Keep the run and its report
        if: ${{ !cancelled() && steps.submit.outputs.written }}
        uses: actions/upload-artifact@v4
        with:
          name: forecast
          path: run

      - name: Push to the fork, and open a pull request
        if: steps.submit.outputs.written
        working-directory: hub
        env:
          GH_TOKEN: ${{ secrets.HUB_TOKEN }}
        run: |
          file=$(git diff --cached --name-only | grep -v '^model-metadata/') || exit 0 # already merged
          name=$(basename "${file%.*}")
          gh auth setup-git
          gh repo sync "$FORK"
          git -c user.name=weekahead -c user.email=weekahead@users.noreply.github.com commit --message "Add $name"
          git push --force "https://github.com/$FORK" "HEAD:refs/heads/$name"
          if [ -z "$(gh pr list --repo "$HUB" --head "$name" --json number --jq '.[].number')" ]; then
            gh pr create --repo "$HUB" --head "${FORK%%/*}:$name" --title "$name" --body "This week's forecast."
          fi
