# For .github/workflows/ in a repository of streams: checks a pull request, and comments with what it would do to Kafka.
#
# No `run` holds an expression. What a pull request's author writes travels only in files, so no shell ever reads it.
# Keep the trigger `pull_request`: `pull_request_target` would run a fork's files beside the Kafka login.
name: Streams

on:
  pull_request:
    paths: [manifests/**, platform/**]

permissions: {}

concurrency:
  group: streams-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  WEIR_IMAGE: registry.example.com/platform/weir:0.2.0
  MANIFESTS: manifests
  # A copy of the KafkaCluster and its StreamPolicy, without which `weir plan --kafka-config` doesn't run.
  PLATFORM: platform
  NAMESPACE: orders

jobs:
  check:
    runs-on: ubuntu-24.04 # It must be able to pull the image, and to reach Kafka.
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write
    steps:
      # This checks out the merge commit, whose first parent is the target branch.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      - name: Check out the target branch
        run: |
          git worktree add --quiet --detach "$RUNNER_TEMP/base" 'HEAD^1'
          # A pull request may add the first manifest, or delete the last.
          mkdir -p "$MANIFESTS" "$RUNNER_TEMP/base/$MANIFESTS" "$RUNNER_TEMP/base/$PLATFORM"

      - name: Take weir from its image
        run: |
          mkdir -p "$RUNNER_TEMP/bin"
          container=$(docker create "$WEIR_IMAGE")
          docker cp "$container:/usr/local/bin/weir" "$RUNNER_TEMP/bin/weir"
          docker rm "$container"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

      - name: Validate
        id: validate
        run: |
          weir validate -f "$MANIFESTS" "$PLATFORM" -n "$NAMESPACE" -o github \
            --base "$RUNNER_TEMP/base/$MANIFESTS" "$RUNNER_TEMP/base/$PLATFORM"

      # This runs after a rejection too, so that no outdated plan stays posted. Forks and Dependabot get no secrets.
      - name: Plan
        id: plan
        if: >-
          !cancelled() && steps.validate.outcome != 'skipped' &&
          github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
        env:
          # A Java client.properties or a kcat file, for a principal that can only read.
          KAFKA_CONFIG: ${{ secrets.WEIR_KAFKA_CONFIG }}
        run: |
          settings=$(mktemp -p "$RUNNER_TEMP")
          trap 'rm -f "$settings"' EXIT
          printenv KAFKA_CONFIG > "$settings"
          status=0
          weir plan -f "$MANIFESTS" "$PLATFORM" --base "$RUNNER_TEMP/base/$MANIFESTS" -n "$NAMESPACE" \
            --kafka-config "$settings" -o markdown > "$RUNNER_TEMP/plan.md" || status=$?
          # 1 is a plan in which something is rejected or held. It fails the job, and is still posted.
          if ((status <= 1)); then echo made=true >> "$GITHUB_OUTPUT"; fi
          exit "$status"

      - name: Post the plan
        if: ${{ !cancelled() && steps.plan.outputs.made == 'true' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cd "$RUNNER_TEMP"
          cat plan.md >> "$GITHUB_STEP_SUMMARY"
          echo '<!-- weir plan -->' > comment.md
          # A comment holds 65,536 characters.
          if (($(wc -c < plan.md) <= 65000)); then
            cat plan.md >> comment.md
          else
            echo "The plan is too long for a comment. It is in" \
              "[the run's summary]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID)." >> comment.md
          fi
          issues="repos/$GITHUB_REPOSITORY/issues"
          earlier=$(gh api --paginate "$issues/$NUMBER/comments" --jq \
            '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- weir plan -->"))) | .id' |
            tail -n 1)
          if [[ -n $earlier ]]; then
            gh api --silent --method PATCH "$issues/comments/$earlier" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field body=@comment.md
          fi
