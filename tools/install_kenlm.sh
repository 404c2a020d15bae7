#!/usr/bin/env bash
# Build KenLM's lmplz, build_binary and Python module into tools/peers, for install_peers.sh.
# pip would build the module alone, and twice. The tests' models are tiny, so nothing is optimised.
set -euo pipefail
peers=$1 python=$2

source_dir=$(mktemp -d)
trap 'rm -rf "$source_dir"' EXIT
cd "$source_dir"
"$python" -m pip download --quiet --disable-pip-version-check --no-deps --no-binary kenlm kenlm==0.3.0
tar --extract --gzip --strip-components 1 --file kenlm-*.tar.gz

# compile OBJECT SOURCE...: as one unit, so that their headers are read once.
compile() {
    printf '%s\n' "${@:2}" | sed -E '/_(main|test)\.cc$/d; s/.*/#include "&"/' | "${cxx[@]}" -c -x c++ -o "$1" -
}

headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
cxx=(c++ -std=c++17 -w -fPIC -pthread -DNDEBUG -DKENLM_MAX_ORDER=6 -I. -I"$peers/include" -I"$headers")
compile util.o util/[a-e]*.cc util/fi*.cc # file_piece.cc and float_to_string.cc use the same name
compile more_util.o util/fl*.cc util/[g-z]*.cc
compile lm.o lm/*.cc
compile builder.o lm/{builder,common}/*.cc util/stream/*.cc
"${cxx[@]}" -c util/double-conversion/*.cc
ar rc libkenlm.a ./*.o

"${cxx[@]}" -o "$peers/bin/lmplz" lm/builder/lmplz_main.cc libkenlm.a \
    -L"$peers/lib" -Wl,-rpath,"$peers/lib" -lboost_program_options -lboost_thread
"${cxx[@]}" -o "$peers/bin/build_binary" lm/build_binary_main.cc libkenlm.a
mkdir -p "$peers/python"
"${cxx[@]}" -shared -o "$peers/python/kenlm.so" python/{kenlm.cpp,score_sentence.cc} libkenlm.a
