# Which linters .ci/install puts where. Other versions are pinned in requirements.txt and package.json files.
# shellcheck shell=bash disable=SC2034 # The scripts that source this file use the variables.

golangci_lint_version=2.12.2
ruff_version=0.17.5

# The folder that Go's os.UserCacheDir gives, where the tests look for the clients.
if [[ $(uname) == Darwin ]]; then
  cache=$HOME/Library/Caches/sillage
else
  cache=${XDG_CACHE_HOME:-$HOME/.cache}/sillage
fi
golangci_lint_dir=$cache/golangci-lint-$golangci_lint_version

as_root=(env)
((EUID == 0)) || as_root=(sudo --preserve-env env "PATH=$PATH")
