# Copy this to .github/workflows/netfold.yml in a project that tests its MPI programs with CTest.
# Set the repository's variables NETFOLD_GIT and NETFOLD_COMMIT to netfold's git URL and a commit.
name: Tests on simulated cards
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        options:
          - --topology tree:8
          - --topology ring:4 --loss 1%
    steps:
      - uses: actions/checkout@v4
      - name: Install MPI
        run: sudo apt-get update && sudo apt-get install --yes openmpi-bin libopenmpi-dev

      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/netfold
          key: netfold-ubuntu-24.04-${{ vars.NETFOLD_COMMIT }}
      - name: Build netfold
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          URL: ${{ vars.NETFOLD_GIT }}
          COMMIT: ${{ vars.NETFOLD_COMMIT }}
        run: |
          sudo apt-get install --yes g++ verilator
          cargo install --git "$URL" --rev "$COMMIT" netfold --locked --root ~/netfold

      # Without this step the frames cross Unix sockets in place of raw ones, and netfold says so.
      - name: Allow user namespaces
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0

      - name: Build
        run: cmake -B build -D MPIEXEC_EXECUTABLE="$HOME/netfold/bin/netfold-mpiexec" && cmake --build build
      - name: Test
        env:
          NETFOLD_MPIEXEC_OPTIONS: ${{ matrix.options }} --timeout 5m
        run: ctest --test-dir build --output-on-failure
