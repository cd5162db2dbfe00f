PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
VENV ?= .venv
# Windows calls the folder Scripts. Each recipe looks anew, once the environment has been created.
BIN = "$(abspath $(VENV))/$(shell test -d "$(VENV)/Scripts" && echo Scripts || echo bin)"

.PHONY: run test lint benchmark clean

run: $(VENV)/installed
	$(BIN)/python -m experiments.convergence $(ARGS)

benchmark: $(VENV)/installed
	$(BIN)/python -m experiments.benchmark $(ARGS)

test: $(VENV)/installed-test
	$(BIN)/python -m pytest -n 2 $(ARGS)

# mypy finds solvers/ and initializers/ inside the package only in an installed copy.
lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	rm -rf build && $(BIN)/python -m pip install -q --no-deps --target build/typed .
	cd build/typed && $(BIN)/mypy --config-file ../../setup.cfg -p mlm_numba -p experiments

clean:
	rm -rf $(VENV) build dist *.egg-info

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	touch $@

$(VENV)/installed: setup.cfg | $(VENV)/created
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/installed-test $(VENV)/installed-lint: $(VENV)/installed-%: $(VENV)/installed
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
