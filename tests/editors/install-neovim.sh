#!/bin/sh
# Installs Neovim from conda-forge for the tests, and prints the path of its executable.
set -eu
prefix="${XDG_CACHE_HOME:-$HOME/.cache}/tracelint/neovim"
[ -x "$prefix/bin/nvim" ] || micromamba create -y -q -p "$prefix" -c conda-forge 'nvim>=0.11' >&2
echo "$prefix/bin/nvim"
