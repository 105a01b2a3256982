# Enters a forecast hub every week. Copy this to .github/workflows/weekahead.yml in a repository of your own that
# holds team.toml and any model of your own, and fill in the lines under `env`. docs/hubs.md explains each step.
name: Weekly forecast

on:
  schedule:
    # Wednesday afternoon and evening in the eastern US, as the data comes at no fixed hour. Times are UTC.
    - cron: "17 17,19,21,23 * * 3"
    - cron: "17 1 * * 4"
    # The other days, as a late release moves the deadline. These runs stop at once when the round has an entry.
    - cron: "17 16,19,22 * * 0-2,4-6"
  workflow_dispatch:
    inputs:
      round:
        description: The round's date, such as 2025-12-27. Blank is the round within three days of today.
      cutoff:
        description: The day to which the hub has moved the deadline, such as 2025-12-29.

env:
  HUB: cdcepi/FluSight-forecast-hub
  FORK: YOUR-ACCOUNT/FluSight-forecast-hub
  MODEL: ExampleLab-weekahead # team_abbr and model_abbr in team.toml
  ENSEMBLE: FluSight-ensemble # the hub publishes it once a round has really closed
  WEEKAHEAD: git+https://github.com/YOUR-ACCOUNT/weekahead
  HISTORY: ilinet # for the COVID-19 hub: nhsn --target covid
  TZ: America/New_York # the hub's

permissions:
  contents: read

concurrency: weekly-forecast

jobs:
  submit:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7

      - name: Pull the hub, without the teams' forecasts
        id: hub
        uses: actions/checkout@v7
        with:
          repository: ${{ env.HUB }}
          path: hub
          persist-credentials: false
          sparse-checkout: |
            hub-config
            target-data
            auxiliary-data
            supporting-files
            model-metadata
            model-output/${{ env.MODEL }}
            model-output/${{ env.ENSEMBLE }}

      - name: Find the round, and whether it still needs an entry
        id: round
        env:
          GH_TOKEN: ${{ secrets.HUB_TOKEN }}
          ROUND: ${{ inputs.round }}
          CUTOFF: ${{ inputs.cutoff }}
        run: |
          today=$(date +%F)
          shifted() { date -d "$1 $2 days" +%F; }
          # The round's date and its stated deadline, in days from that date. Hubs may put comments in their JSON.
          rounds=$(sed -E 's#(^|[^:])//.*#\1#' hub/hub-config/tasks.json | jq -r '
            .rounds[] | .round_id as $id | .submissions_due.end as $due | .model_tasks[].task_ids[$id][] // empty
            | .[] | "\(.) \($due)"')
          found=$(awk -v from="${ROUND:-$(shifted "$today" -3)}" -v to="${ROUND:-$(shifted "$today" 3)}" \
            '$1 >= from && $1 <= to' <<< "$rounds")
          if [[ -z $rounds ]]; then # the hub lists no dates, and weekahead finds the open round
            echo "options=--live${ROUND:+ --round $ROUND}${CUTOFF:+ --cutoff $CUTOFF}" >> "$GITHUB_OUTPUT"
            exit 0
          elif [[ -z $found ]]; then
            echo "::notice::The hub has no round ${ROUND:-this week}."
            [[ -z $ROUND ]] || exit 1
            exit 0
          fi
          read -r round due <<< "$found"
          has() { git -C hub ls-files "model-output/$1/$round-*" | grep -q .; } # also those not checked out
          if [[ -z $CUTOFF && $today > $(shifted "$round" "$due") ]]; then
            if has "$MODEL"; then
              echo "::notice::Round $round has our entry."
              exit 0
            elif has "$ENSEMBLE" || { [[ ! $today < $(shifted "$round" 3) ]] && has '*'; }; then
              echo "::error::Round $round passed with no entry from $MODEL."
              exit 1
            elif [[ -n $(gh pr list --repo "$HUB" --head "$round-$MODEL" --json number --jq '.[].number') ]]; then
              echo "::notice::Our pull request for round $round is waiting to be merged."
              exit 0
            fi
            CUTOFF=$today
          fi
          echo "options=--round $round${CUTOFF:+ --cutoff $CUTOFF}" >> "$GITHUB_OUTPUT"

      - uses: actions/setup-python@v7
        if: steps.round.outputs.options
        with:
          python-version: "3.12"

      - name: Install weekahead
        if: steps.round.outputs.options
        run: |
          pip install "$WEEKAHEAD"
          test ! -f requirements.txt || pip install -r requirements.txt # what a model of your own needs

      - name: Get the history, unless this repository keeps a copy
        id: history
        if: steps.round.outputs.options
        timeout-minutes: 10
        continue-on-error: true # a forecast without it is better than none
        env:
          DELPHI_EPIDATA_KEY: ${{ secrets.DELPHI_EPIDATA_KEY }}
        run: |
          read -ra source <<< "$HISTORY"
          test -f history.parquet || weekahead fetch "${source[@]}" --out history.parquet

      - name: Forecast the round
        id: submit
        if: steps.round.outputs.options
        env:
          OPTIONS: ${{ steps.round.outputs.options }}
        run: |
          read -ra options <<< "$OPTIONS"
          if [[ -f history.parquet ]]; then
            options+=(--history history.parquet)
          else
            echo "::warning::The history could not be downloaded, so the model learns from the hub's data alone."
          fi
          code=0
          weekahead submit hub --live "${options[@]}" --samples --config team.toml --out hub --run run 2> notices.txt ||
            code=$?
          sed '/^Left out .* not out yet/s/^/::warning::/' notices.txt
          case $code in
            0) echo "written=true" >> "$GITHUB_OUTPUT" ;;
            3) echo "::notice::The data is not out yet. The next run will try again." ;;
            4) echo "::notice::No round is open today." ;;
            *) exit "$code" ;;
          esac

      - name: Check the files, and draw the report
        id: check
        if: steps.submit.outputs.written
        run: |
          git -C hub add --all --sparse
          git -C hub diff --cached --name-only | while read -r file; do weekahead check hub "hub/$file"; done
          weekahead report run

      - name: Keep the run and its report
        if: ${{ !cancelled() && steps.submit.outputs.written }}
        uses: actions/upload-artifact@v7
        with:
          name: forecast
          path: run

      - name: Push to the fork, and open a pull request
        id: push
        if: steps.submit.outputs.written
        working-directory: hub
        env:
          GH_TOKEN: ${{ secrets.HUB_TOKEN }}
        run: |
          file=$(git diff --cached --name-only | grep -v '^model-metadata/') || exit 0 # already merged
          name=$(basename "${file%.*}")
          gh auth setup-git
          gh repo sync "$FORK" # needs the token's `workflow` scope whenever the hub has changed its own workflows
          git -c user.name=weekahead -c user.email=weekahead@users.noreply.github.com commit --message "Add $name"
          git push --force "https://github.com/$FORK" "HEAD:refs/heads/$name"
          if [ -z "$(gh pr list --repo "$HUB" --head "$name" --json number --jq '.[].number')" ]; then
            gh pr create --repo "$HUB" --head "${FORK%%/*}:$name" --title "$name" --body "This week's forecast."
          fi
