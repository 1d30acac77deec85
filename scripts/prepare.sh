# shellcheck shell=bash
# Fetches and builds the pinned clients, linters and etcd into target/compat/, one function per
# toolchain. Sourced from the repository's root by scripts/test and benches/run.

compat=$PWD/target/compat
drivers=$PWD/compat-tests/drivers
mkdir -p "$compat"

# The harness looks for the binaries in target/, and nothing is generated in the source tree.
export CARGO_TARGET_DIR=$PWD/target
export PYTHONPYCACHEPREFIX=$compat/pycache

# when_changed MANIFEST COMMAND...: runs COMMAND unless it has succeeded for this MANIFEST.
when_changed() {
  local manifest=$1 stamp
  stamp=$compat/$(basename "$1").installed
  shift
  if ! cmp -s "$manifest" "$stamp"; then
    "$@"
    cp "$manifest" "$stamp"
  fi
}

install_python_packages() {
  python3 -m venv --clear "$compat/venv"
  "$compat/venv/bin/pip" install --quiet --requirement compat-tests/requirements.txt
}

install_jars() {
  rm -rf "$compat/jars"
  mvn --batch-mode --quiet --file "$drivers/java/pom.xml" -Dcompat.dir="$compat" \
    dependency:copy-dependencies
}

prepare_python() {
  when_changed compat-tests/requirements.txt install_python_packages
}

prepare_go() {
  go build -C "$drivers/go" -buildvcs=false -o "$compat/go-driver" .
}

prepare_etcd() {
  go build -C compat-tests/etcd -buildvcs=false -o "$compat/etcd" .
}

# Some of Kafka's jars name others that do not exist in their manifests, hence -path.
prepare_java() {
  when_changed "$drivers/java/pom.xml" install_jars
  javac -Xlint:all,-path -Werror -proc:none -cp "$compat/jars/*" -d "$compat/java" \
    "$drivers"/java/*.java
}

# Node looks for packages beside the script, so the driver is copied to where they are.
prepare_node() {
  mkdir -p "$compat/node"
  cp "$drivers"/node/* "$compat/node"
  when_changed "$drivers/node/package-lock.json" \
    npm ci --prefix "$compat/node" --no-audit --no-fund --ignore-scripts --loglevel=error
}
