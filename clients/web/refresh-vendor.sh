#!/bin/sh
# Replaces static/vendor/ with the makers' own browser builds. To update a library, change its version here.
set -eu
vendor="$(cd "$(dirname "$0")" && pwd)/harness_web/static/vendor"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir vendor

# take PACKAGE VERSION [FILE NAME]: its licence, and one file under a new name.
take() {
    tar xzf "$(npm pack --silent "$1@$2")"
    cp package/LICENSE "vendor/$(echo "$1" | sed 's|^@||; s|/.*||').LICENSE.txt"
    if [ $# -gt 2 ]; then cp "package/$3" "vendor/$4"; fi
    rm -r package
}

# Preact's own hooks module needs an import map, which the content security policy forbids.
# This build of htm has Preact and its hooks inside, so only the licence is taken from Preact.
take htm 3.1.1 preact/standalone.mjs htm-preact.mjs
take preact 10.6.6
take marked 18.4.2 lib/marked.esm.js marked.mjs
take dompurify 3.5.1 dist/purify.es.mjs dompurify.mjs
# These two are loaded with the first diff. jsdiff's only single-file build is a UMD script.
take @highlightjs/cdn-assets 11.13.0 es/highlight.min.js highlight.mjs
take diff 10.0.1 dist/diff.min.js jsdiff.js

rm -rf "$vendor"
mv vendor "$vendor"
