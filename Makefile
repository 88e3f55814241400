PYTHON ?= python3
BIN := .venv/bin
ABLATE := $(BIN)/python -m ablate
INSTALLED := .venv/.installed
EXPERIMENTS := $(filter-out layers,$(basename $(notdir $(wildcard conf/experiment/*.yaml))))

.PHONY: help install demo test lint bench soak

help:
	@echo 'make install   create .venv, with every extra'
	@echo 'make demo      a small ablation that needs no download'
	@echo 'make test      the test suite'
	@echo 'make lint      ruff, mypy and the import check'
	@echo 'make bench     ablate beside a plain Hydra + Lightning script'
	@echo 'make soak      kill a sweep 100 times, and compare it with an undisturbed one'
	@echo
	@echo "The thesis's experiments. ARGS=\"epochs=2 subset=2000\" shortens one; dry_run=true prices it."
	@for name in $$(printf '%s\n' $(EXPERIMENTS) | sort -V); do \
		printf 'make reproduce-%-17s %s\n' $$name "$$(sed -n 's/^  title: //p' conf/experiment/$$name.yaml)"; \
	done

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dashboard,export,dev]'
	touch $@

demo: $(INSTALLED)
	$(ABLATE) -m dataset=digits activation=elu,relu,logistic 'seed=range(5)' epochs=6 $(ARGS)

test: $(INSTALLED)
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadgroup $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python benchmarks/sweep.py $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python tests/soak.py $(ARGS)

$(addprefix reproduce-,$(EXPERIMENTS)): reproduce-%: $(INSTALLED)
	$(ABLATE) -m experiment=$* $(ARGS)
