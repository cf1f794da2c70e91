name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo apt-get update -q && sudo apt-get install -q -y g++ make libjpeg-dev libdeflate-dev libwebp-dev libturbojpeg libjpeg-turbo-progs
      - run: scripts/install_gpu_tools.sh
      - run: make test
      - run: make test-slow
      - run: make test-pillow
      - run: make test-install
