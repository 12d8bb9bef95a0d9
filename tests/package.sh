#!/usr/bin/env bash
# Builds the package, and uses it outside the checkout: from the wheel, and from a git URL as a
# user who cannot write to the installation. With --pages, both also run every page of the manual.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=$("${PYTHON:-python3}" -c "import sys; print(sys.executable)")
working_directory=$(mktemp -d)
trap 'chmod -R u+w "$working_directory"; rm -rf "$working_directory"' EXIT
cd "$working_directory"

"$python" -m venv tools
install_package() {
  "$python" -m venv --without-pip "$1"
  tools/bin/pip --python "$1" install -q --no-compile "${@:2}"
}
tools/bin/pip install -q --no-compile build
tools/bin/python -m build -o dist "$root" >/dev/null  # the wheel is built from the source archive
tools/bin/python -m zipfile -l dist/*.whl | grep py.typed
install_package from-wheel dist/*.whl
install_package from-git "git+file://$root"

unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=$PWD/bytecode MPLCONFIGDIR=$PWD/tmp TMPDIR=$PWD/tmp
mkdir tmp
printf 'a,b,y\n0,0,0\n0,1,0\n1,0,0\n1,1,1\n' >table.csv

# The wheel holds the templates, and needs no extra.
walshlearn=$PWD/from-wheel/bin/walshlearn
"$walshlearn" report "$root/tests/data/6dcd5fa-logic.json" -o report.html
"$walshlearn" export "$root/tests/data/6dcd5fa-logic.json" copy.v
{ PATH=$PWD/empty "$walshlearn" learn copy.v -o again.json 2>&1 || true; } | grep -i "install"

# A read-only installation with no home directory still caches its kernels.
chmod -R a-w from-git
read_only=(env HOME=/dev/null XDG_CACHE_HOME=/dev/null)
if [ "$(id -u)" = 0 ]; then  # root bypasses file permissions, so drop CAP_DAC_OVERRIDE
  read_only+=(setpriv --bounding-set -dac_override --inh-caps -dac_override)
fi
for attempt in first second; do
  "${read_only[@]}" from-git/bin/walshlearn learn table.csv -o model.json 2>$attempt.txt | grep Exact
done
grep -q compiling first.txt
if grep -q compiling second.txt; then echo "the kernels were not cached"; exit 1; fi
test -z "$(find from-git -name '*.nbi')"

if [ "${1:-}" = --pages ]; then
  chmod -R u+w from-git
  for environment in from-wheel from-git; do
    tools/bin/pip --python $environment install -q --no-compile pandas scikit-learn
    $environment/bin/python "$root/tests/pages.py" >/dev/null
  done
fi
echo "The package works."
