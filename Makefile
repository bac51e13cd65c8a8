# Needs Python 3.15 or later, make and a C compiler. MPI comes from the mpich wheel.
PYTHON ?= python3
PEER_PYTHON ?= python3.14
BIN := .venv/bin
COMPILED := $(shell find freeride plugins -name '*.pyx' -o -name '*.px[di]' -o -name '*.[ch]')
SUITE ?= itemsets

.PHONY: demo install dev test bench clean

demo: install
	$(BIN)/freeride run fpgrowth examples/cafe.csv --min-support 0.1 --min-length 2

install: .venv/installed

dev: .venv/test-tools

test: $(BIN)/tox
	$(BIN)/tox $(TOX)

bench: .venv/peers .venv-peers/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE PATH="$(abspath $(BIN)):$$PATH" \
		FREERIDE_PEER_PYTHON="$(abspath .venv-peers)/bin/python" python -m benchmarks $(SUITE) $(FILTER)

clean:
	rm -rf .venv .venv-peers .tox build dist *.egg-info
	find freeride plugins -name '*.so' -delete

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
	touch $@

$(BIN)/tox: .venv/ready
	$(BIN)/pip install --quiet 'tox>=4.50'
	touch $@

.venv/installed: .venv/ready pyproject.toml setup.py $(COMPILED)
	@echo "Installing freeride and compiling its kernels; the first time takes a few minutes."
	$(BIN)/pip install --quiet --editable '.[all]'
	touch $@

.venv/test-tools: .venv/installed
	$(BIN)/pip install --quiet --group test
	touch $@

.venv/peers: .venv/installed
	$(BIN)/pip install --quiet --group peers
	touch $@

.venv-peers/ready:
	$(PEER_PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --group peers-314
	touch $@
