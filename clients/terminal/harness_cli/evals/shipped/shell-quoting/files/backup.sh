#!/usr/bin/env bash
set -e
for file in $@; do
  cp $file $file.bak
done
