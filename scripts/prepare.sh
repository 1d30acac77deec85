# shellcheck shell=bash
# Fetches and builds the pinned clients, linters and etcd into target/compat/, one function per
# toolchain. Sourced from the repository's root by scripts/test and benches/run.

compat=$PWD/target/compat
drivers=$PWD/compat-tests/drivers
mkdir -p "$compat"

# The harness looks for the binaries in target/, and nothing is generated in the source tree.
export CARGO_TARGET_DIR=$PWD/target
export PYTHONPYCACHEPREFIX=$compat/pycache
# With this set, every Python driver would compile all that it imports each time it starts.
unset PYTHONDONTWRITEBYTECODE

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
  "$compat/venv/bin/pip" install --quiet --no-compile --requirement compat-tests/requirements.txt
}

install_jars() {
  rm -rf "${compat:?}/jars"
  mvn --batch-mode --quiet --file "$drivers/java/pom.xml" -Dcompat.dir="$compat" \
    dependency:copy-dependencies
}

# Loading classes is half of the work of a short Java program, so it is done once, ahead.
archive_classes() {
  local home jar
  home=$(java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p')
  cp "$home/lib/classlist" "$compat/classlist"
  for jar in "$compat"/jars/{kafka-clients,kafka-tools,jackson-{core,databind},log4j-api}-[0-9]*; do
    jar tf "$jar" | sed -n '/shaded\|META-INF/d; s/\.class$//p' >>"$compat/classlist"
  done
  java -Xshare:dump -XX:SharedClassListFile="$compat/classlist" \
    -XX:SharedArchiveFile="$compat/classes.jsa" -cp "$compat/jars/*" >/dev/null
}

prepare_python() {
  when_changed compat-tests/requirements.txt install_python_packages
}

prepare_go() {
  go build -C "$drivers/go" -buildvcs=false -o "$compat/go-driver" .
}

prepare_franz_go_tests() {
  go test -C "$drivers/go" -c -vet=off -o "$compat/kgo.test" github.com/twmb/franz-go/pkg/kgo
}

prepare_etcd() {
  go build -C compat-tests/etcd -buildvcs=false -o "$compat/etcd" .
}

# Some of Kafka's jars name others that do not exist in their manifests, hence -path.
prepare_java() {
  when_changed "$drivers/java/pom.xml" install_jars
  [[ $compat/classes.jsa -nt $compat/jars ]] || archive_classes
  javac -Xlint:all,-path -Werror -proc:none -cp "$compat/jars/*" -d "$compat/java" \
    "$drivers"/java/*.java benches/assignor/*.java
}

# install_broker VERSION DIRECTORY: the few runs that need another release call for it themselves.
install_broker() {
  local jars=$compat/$2
  [[ -e $jars/$1.installed ]] && return
  rm -rf "$jars"
  mvn --batch-mode --quiet --file "$drivers/java/broker.xml" -Dkafka.version="$1" \
    -Dcompat.dir="$compat" -Djars.dir="$jars" dependency:copy-dependencies
  touch "$jars/$1.installed"
}

prepare_oldest_kafka() {
  install_broker 3.1.0 oldest-jars
}

prepare_newest_kafka() {
  install_broker 4.4.0 newest-jars
}

# Node looks for packages beside the script, so the driver is copied to where they are. So are the
# console's scripts, for the linters.
prepare_node() {
  rm -rf "$compat/node/console"
  mkdir -p "$compat/node/console"
  cp "$drivers"/node/* "$compat/node"
  cp src/admin/console/*.{js,ts} "$compat/node/console"
  when_changed "$drivers/node/package-lock.json" \
    npm ci --prefix "$compat/node" --no-audit --no-fund --ignore-scripts --loglevel=error
}
