name: Nightly
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  slow-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run -m slow -n 0

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: docker build -f docker/Dockerfile -t algoperf .
      - run: docker save algoperf | zstd -T0 >image.tar.zst
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: image
          path: image.tar.zst
          compression-level: 0
          retention-days: 1

  # The repository variable GPU_RUNNERS=true adds the full scale. docs/regression.md has the rest.
  regression:
    needs: image
    strategy:
      fail-fast: false
      matrix:
        scale: ${{ fromJSON(vars.GPU_RUNNERS == 'true' && '["mini", "full"]' || '["mini"]') }}
        framework: [jax, pytorch]
        workload:
          - criteo1tb
          - fastmri
          - finewebedu_lm
          - imagenet_resnet
          - imagenet_vit
          - librispeech_conformer
          - librispeech_deepspeech
          - ogbg
          - wmt
    runs-on: ${{ fromJSON(matrix.scale == 'full' && '["self-hosted", "gpu"]' || '"ubuntu-latest"') }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - if: matrix.scale == 'mini'
        uses: actions/download-artifact@v4
        with:
          name: image
      - if: matrix.scale == 'mini'
        run: docker load -i image.tar.zst
      - if: matrix.scale == 'full'
        run: docker build -f docker/Dockerfile -t algoperf --build-arg DEVICE=cuda .
      - run: .ci/nightly "$WORKLOAD" "$FRAMEWORK" "$SCALE"
        env:
          WORKLOAD: ${{ matrix.workload }}
          FRAMEWORK: ${{ matrix.framework }}
          SCALE: ${{ matrix.scale }}
          DATA_DIR: ${{ vars.GPU_DATA_DIR }}
          IMAGE: algoperf
      - if: ${{ !cancelled() }}
        run: cat nightly/experiment_runs/regression/summary.md >>"$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.workload }}-${{ matrix.framework }}-${{ matrix.scale }}
          path: nightly
