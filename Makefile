# A thin front for CMake.
#
#   make                    build
#   make run [MODEL=path]   install what is missing, build, and tune a model or a preset
#   make test               install what is missing, build, and run the tests
#   make tarball            a package in dist/; or tarball-aarch64, deb, zip (for Windows) or wheel
#   make clean              remove the build folder

BUILD = build
CMAKE_FLAGS =
JOBS = $(shell getconf _NPROCESSORS_ONLN)
VENV = $(BUILD)/venv

# The path reaches the shell through the environment, so that no character in it is special.
override MODEL := $(or $(value MODEL),tinyllama-1.1b:q4_k_m)
export MODEL
MAKEOVERRIDES =
MAKEFLAGS += --no-print-directory

define build_with
cmake -S . -B "$(BUILD)" $(1) $(CMAKE_FLAGS)
cmake --build "$(BUILD)" --parallel $(JOBS)
endef

PACKAGES = tarball tarball-aarch64 deb zip wheel

.PHONY: all run test clean $(PACKAGES)
.NOTPARALLEL:

all:
	@scripts/packages.sh check build
	$(call build_with)

# Some shells leave the tilde of MODEL=~/file to us.
run:
	@scripts/packages.sh install build blas opencl remote
	$(call build_with)
	@case "$$MODEL" in "~/"*) MODEL="$$HOME/$${MODEL#??}" ;; esac; \
	exec "$(BUILD)/bin/tunemul" tune -- "$$MODEL"

test:
	@scripts/packages.sh install build blas opencl remote test opencl-test
	@scripts/venv.sh "$(VENV)" tests/requirements.txt
	@scripts/hosts.sh "$(BUILD)/hosts"
	@scripts/ggml_source.sh "$(BUILD)/hosts" "$(VENV)/bin/python"
	@scripts/rpc_host.sh "$(BUILD)/hosts" "$(VENV)/bin/python"
	@[ -e "$(BUILD)/hosts/current/.complete" ] || echo "The tests on ggml 1.0 are left out, since its \
	build takes minutes. To add them: scripts/current_host.sh $(BUILD)/hosts $(VENV)/bin/python" >&2
	$(call build_with,-DTUNEMUL_TESTS=ON)
	cd "$(BUILD)" && ctest --output-on-failure --no-tests=error --parallel $(JOBS)
	TUNEMUL_BUILD="$(BUILD)" "$(VENV)/bin/python" -m pytest

$(PACKAGES):
	@scripts/release.sh $@ $(CMAKE_FLAGS)

clean:
	rm -rf "$(BUILD)"
