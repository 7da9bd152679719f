#!/bin/sh
# Installs, updates, rolls back or removes Ferrule. It runs from a release archive or a checkout, and can be run again
# after any failure. docs/setup/service.md describes what it leaves where.
set -eu
umask 022

HERE=$(dirname "$(readlink -f "$0")")
# shellcheck source=install/common.sh
. "$HERE/install/common.sh"
# shellcheck source=install/system.sh
. "$HERE/install/system.sh"
# shellcheck source=install/config.sh
. "$HERE/install/config.sh"
# shellcheck source=install/releases.sh
. "$HERE/install/releases.sh"
# shellcheck source=install/fleet.sh
. "$HERE/install/fleet.sh"
# shellcheck source=install/health.sh
. "$HERE/install/health.sh"
# shellcheck source=install/advice.sh
. "$HERE/install/advice.sh"

usage() {
  cat <<END
Usage: sudo $0 [OPTION]...

Installs Ferrule as a systemd service. Where another release is installed, updates it, and goes back if that fails.

  --upstream URL   The cloud broker for a new config, such as mqtts://broker.example.com:8883.
  --data-dir DIR   The data folder for a new config. Default: $DEFAULT_DATA.
  --fleet-key FILE The fleet.pub whose owner may inspect, configure and update this board through the broker.
  --root DIR       Prepare the SD card whose root partition is mounted at DIR. Its first boot finishes the job.
  --offline        The same for this system, while systemd is not running: in a chroot, to build an image.
  --wait SECONDS   How long a release has to prove healthy. Default: $WAIT_S.
  --need-fleet     A release is healthy only once it has reached the fleet's broker, even if the link was down before.
  --dry-run        Say what would be done, and change nothing.
  --rollback       Go back to the release that was installed before.
  --uninstall      Remove everything but the config and the data.
END
}

set_option() {
  [ -n "$2" ] || refuse "$1 needs a value."
  case $1 in
    --upstream) UPSTREAM=$2 ;;
    --data-dir) WANTED_DATA=$2 ;;
    --fleet-key) FLEET_KEY=$2 ;;
    --root) ROOT=$2 ;;
    --wait) WAIT_S=$2 ;;
  esac
}

parse_arguments() {
  while [ $# -gt 0 ]; do
    case $1 in
      --upstream | --data-dir | --fleet-key | --root | --wait)
        case ${2-} in --*) refuse "$1 needs a value." ;; esac
        set_option "$1" "${2-}"
        shift
        ;;
      --upstream=* | --data-dir=* | --fleet-key=* | --root=* | --wait=*) set_option "${1%%=*}" "${1#*=}" ;;
      --rollback | --uninstall)
        [ "$ACTION" = install ] || refuse "give only one of --rollback and --uninstall."
        ACTION=${1#--}
        ;;
      --need-fleet) NEED_FLEET=yes ;;
      --offline) OFFLINE=yes ;;
      --dry-run) DRY_RUN=yes ;;
      -h | --help) usage && exit 0 ;;
      -*) refuse "unknown option ${1%%=*}. See --help." ;;
      *) refuse "an argument has no option before it. See --help." ;;
    esac
    shift
  done
  case $WAIT_S in *[!0-9]* | 0*) refuse "--wait takes a whole number of seconds." ;; esac
  [ "$WAIT_S" -gt "$SETTLE_S" ] || refuse "--wait must be more than the $SETTLE_S seconds that a release is watched for."
  [ -z "$UPSTREAM" ] || check_upstream "$UPSTREAM"
  [ -z "$FLEET_KEY" ] || check_fleet_key "$FLEET_KEY"
  [ -z "$WANTED_DATA" ] || WANTED_DATA=$(checked_data_path "$WANTED_DATA")
  [ -z "$ROOT" ] || ROOT=$(checked_root "$ROOT")
  [ "$OFFLINE" ] || return 0
  [ -z "$ROOT" ] || refuse "give only one of --root and --offline."
  [ ! -d /run/systemd/system ] || refuse "systemd is running here, so leave --offline out."
  ROOT=/
}

install_on_card() {
  find_source
  choose_data_folder
  write_config
  check_card_config
  stage_release
  admit_data_folder
  # On a card that has a release already, the first boot tries this one like any update.
  [ -n "$(linked_release current)" ] || step "make $RELEASE the current release" switch_to "$RELEASE"
  step "add the unit that finishes the job at the first boot" add_first_boot
  join_fleet
  explain_obstacles
  [ "$DRY_RUN" ] || [ "$OFFLINE" ] || advise_on_card
}

install_here() {
  find_source
  choose_data_folder
  ensure_user
  ensure_node
  stage_release
  write_config
  step "check the config with $RELEASE" check_config "$RELEASE"
  step "precompile $RELEASE, for a faster start" precompile "$RELEASE"
  make_data_folder
  admit_data_folder
  case $(linked_release current) in
    '' | "$RELEASE") step "start $RELEASE, now and at every boot" start_current ;;
    *) step "try $RELEASE in place of $(linked_release current), and keep it if it is healthy" try_release "$RELEASE" ;;
  esac
  join_fleet
  explain_obstacles
  [ "$DRY_RUN" ] || advise_here
}

roll_back() {
  previous=$(linked_release previous)
  [ -n "$previous" ] || fail "there is no earlier release to go back to."
  if [ -n "$ROOT" ]; then
    step "go back to $previous" switch_to "$previous"
    [ "$DRY_RUN" ] || remove_first_boot
  else
    step "check the config with $previous" check_config "$previous"
    step "go back to $previous, and keep it if it is healthy" try_release "$previous"
  fi
}

uninstall() {
  data=$(configured_data_folder)
  if [ -z "$ROOT" ]; then step "stop the service" stop_service; fi
  step "remove the units, the ferrule command and $PREFIX" remove_files "$data"
  if [ -z "$ROOT" ] && has_user && ! is_login_user; then step "remove the user $SERVICE" remove_user "$data"; fi
  [ "$DRY_RUN" ] || say "Ferrule is removed. The config is still in $CONFIG_FOLDER, and the data in $data."
}

main() {
  ACTION=install DRY_RUN='' FLEET_KEY='' NEED_FLEET='' OFFLINE='' ROOT='' UPSTREAM='' WANTED_DATA='' WAIT_S=180
  parse_arguments "$@"
  [ "$DRY_RUN" ] || take_charge
  case $ACTION in
    install) if [ -n "$ROOT" ]; then install_on_card; else install_here; fi ;;
    rollback) roll_back ;;
    uninstall) uninstall ;;
  esac
}

main "$@"
