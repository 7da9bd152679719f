# shellcheck shell=sh
# The releases in /opt/ferrule. Each is a folder laid out like the archive, and `current` is the one that a boot starts.
#
# Another release is first run on trial, by a unit in /run, which ends with the power. `current` moves only after it has
# proved healthy. So wherever an update is cut short, the board comes up on a release that has worked.

# systemd prefers a unit here to the one in /etc, and applies the same drop-ins to it.
readonly TRIAL_UNIT=/run/systemd/system.control/ferrule.service

# linked_release current|previous: its name, or nothing.
linked_release() {
  if [ -e "$ROOT$PREFIX/$1" ]; then basename "$(readlink "$ROOT$PREFIX/$1")"; fi
}

is_intact() {
  (cd "$1" && sha256sum --check --quiet --strict SHA256SUMS) >/dev/null 2>&1
}

build_checkout() {
  if [ -z "$ROOT" ] && ! { has_node && command -v npm >/dev/null; }; then apt_install nodejs ca-certificates npm; fi
  # As the checkout's owner, who would otherwise be left with files of root's in it.
  set -- node "$HERE/build.mjs"
  owner=$(stat -c %U "$HERE")
  if [ "$(id -u)" -eq 0 ] && [ "$owner" != root ] && [ "$owner" != UNKNOWN ]; then set -- runuser -u "$owner" -- "$@"; fi
  "$@" || fail "the build failed. Run \`npm run build\` in $SOURCE, or install from a release archive."
}

# Sets SOURCE, the folder that holds systemd/; FILE, the single file; and RELEASE, the name that they are installed under.
find_source() {
  if [ -e "$HERE/build.mjs" ]; then
    SOURCE=${HERE%/*}
    FILE=$SOURCE/dist/ferrule.cjs
    if [ ! -e "$FILE" ] || [ -n "$(find "$SOURCE/src" "$SOURCE/native" -type f -newer "$FILE")" ]; then
      step "build $FILE" build_checkout
    fi
  else
    SOURCE=$HERE
    FILE=$SOURCE/ferrule.cjs
    is_intact "$SOURCE" || fail "the files in $SOURCE do not match their checksums. Copy and unpack the archive again."
  fi
  RELEASE="that build"
  [ -e "$FILE" ] || return 0
  version=$(sed -En '2{s|^// ferrule ([[:alnum:].+-]+) .*|\1|p;q}' "$FILE")
  [ -n "$version" ] || fail "$FILE is not a build of Ferrule."
  RELEASE=$version-$(cat "$FILE" "$HERE/install.sh" "$HERE"/install/* "$SOURCE"/systemd/* | sha256sum | cut -c1-8)
}

copy_release() {
  part=$ROOT$PREFIX/releases/.part
  rm -rf "$part"
  install -Dm755 -t "$part" "$FILE" "$HERE/install.sh"
  install -Dm644 -t "$part/install" "$HERE"/install/*
  install -Dm644 -t "$part/systemd" "$SOURCE"/systemd/*
  (cd "$part" && sha256sum ferrule.cjs install.sh install/* systemd/* >SHA256SUMS)
  sync -f "$part"
  rm -rf "$ROOT$PREFIX/releases/$RELEASE"
  mv -T "$part" "$ROOT$PREFIX/releases/$RELEASE"
  NEEDS_RESTART=yes
}

# A copy that the card has damaged is replaced.
stage_release() {
  is_intact "$ROOT$PREFIX/releases/$RELEASE" || step "copy $RELEASE to $PREFIX/releases" copy_release
}

# precompile RELEASE: as root, since the service must not be able to write code. A release works without the cache.
precompile() {
  timeout "$WAIT_S" "$PREFIX/releases/$1/ferrule.cjs" precompile >/dev/null </dev/null ||
    say "  That failed, so each start will take longer."
}

# switch_to RELEASE
switch_to() {
  old=$(linked_release current)
  unit=$(cat "$ROOT$PREFIX/releases/$1/systemd/$SERVICE.service")
  if [ -n "$old" ] && [ "$old" != "$1" ]; then write_link "$ROOT$PREFIX/previous" "releases/$old"; fi
  write_file "$ROOT$UNITS/$SERVICE.service" 644 "$unit"
  add_updater "$1"
  write_link "$ROOT$PREFIX/current" "releases/$1"
  write_link "$ROOT$COMMAND" "../../..$PREFIX/current/ferrule.cjs"
}

# Only the current release and the one before it are kept.
tidy_up() {
  remove_first_boot
  for folder in "$PREFIX"/releases/*; do
    case ${folder##*/} in "$(linked_release current)" | "$(linked_release previous)") ;; *) rm -rf "$folder" ;; esac
  done
  systemctl daemon-reload
  start_updater
}

enable_service() {
  systemctl --quiet enable "$SERVICE"
  sync -f "$UNITS"
}

# The first install, or the same release again, which disturbs a running service only if something has changed.
start_current() {
  switch_to "$RELEASE"
  enable_service
  if [ "${NEEDS_RESTART-}" ] || ! systemctl --quiet is-active "$SERVICE"; then
    restart_service || fail "the service is installed, but $PROBLEM. Mend the cause above; systemd keeps trying."
  fi
  tidy_up
}

# try_release RELEASE
try_release() {
  before=$(working_parts "$(linked_release current)") || true
  # FERRULE_ON_TRIAL keeps it to a data format that the release before can start on.
  unit=$(sed -e "s|$PREFIX/current/|$PREFIX/releases/$1/|" -e '/^\[Service\]$/a Environment=FERRULE_ON_TRIAL=1' \
    "$PREFIX/releases/$1/systemd/$SERVICE.service")
  write_file "$TRIAL_UNIT" 644 "$unit"
  if restart_service && await_health "$1" "$before"; then
    switch_to "$1"
    rm "$TRIAL_UNIT"
    enable_service
    tidy_up
  else
    complain "$1 is not healthy: $PROBLEM."
    abandon_trial
    tidy_up
    exit 1
  fi
}

# Also runs when the installer is interrupted, and at the start of the next one if it was killed.
abandon_trial() {
  [ -e "$TRIAL_UNIT" ] || return 0
  rm "$TRIAL_UNIT"
  if restart_service; then
    complain "went back to $(linked_release current), which is running again."
  else
    complain "went back to $(linked_release current), but $PROBLEM."
  fi
}
