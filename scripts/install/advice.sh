# shellcheck shell=sh
# What the installer tells the user. Nothing here changes anything.

explain_serial_console() {
  for cmdline in /boot/firmware/cmdline.txt /boot/cmdline.txt; do
    console=$(grep -Eos 'console=(serial[0-9]|ttyAMA[0-9]|ttyS[0-9])(,[^[:space:]]*)?( |$)' "$ROOT$cmdline" | head -n 1)
    [ -n "$console" ] || continue
    note "a serial console is on: $cmdline has ${console% }." \
      "It takes the bytes of a sensor on the GPIO pins. USB sensors are not affected." \
      "To free the pins, run sudo raspi-config, choose Interface Options, then Serial Port," \
      "answer No to the login shell and Yes to the hardware, and reboot."
    return
  done
  for getty in "$ROOT$UNITS"/getty.target.wants/serial-getty@*.service; do
    [ -L "$getty" ] || continue
    note "a serial console is on: ${getty##*/} is enabled." \
      "If a sensor is on that port, free it with: sudo systemctl disable --now ${getty##*/}"
  done
}

explain_modem_manager() {
  [ -L "$ROOT$UNITS/multi-user.target.wants/ModemManager.service" ] || return 0
  [ "$(readlink "$ROOT$UNITS/ModemManager.service")" != /dev/null ] || return 0
  note "ModemManager is enabled. It may send AT commands to a sensor that is plugged in, and hold its port meanwhile." \
    "If this board has no modem: sudo systemctl mask --now ModemManager" \
    "If it has one, put a line like this for each kind of sensor in /etc/udev/rules.d/70-sensors.rules (lsusb has the ids):" \
    '  ATTRS{idVendor}=="2341", ATTRS{idProduct}=="0043", ENV{ID_MM_DEVICE_IGNORE}="1"'
}

explain_obstacles() {
  explain_serial_console
  explain_modem_manager
  if [ -n "$ROOT" ]; then
    if [ -e "$FILE" ] && ! sed -n '2{p;q}' "$FILE" | grep -q 'arm64 armv7 armv6'; then
      note "this build lacks native addons for some Pis, where it will take more CPU. \`npm run release\` makes them all."
    fi
    return
  fi
  if [ "$(findmnt -no FSTYPE /)" = overlay ]; then
    note "the root file system is an overlay, so this install may be gone at the next boot." \
      "Turn the overlay off in raspi-config, reboot, run this again with --data-dir on a disk, and turn it back on."
  fi
  if [ -e /sys/fs/cgroup/cgroup.controllers ] && ! grep -qw memory /sys/fs/cgroup/cgroup.controllers; then
    note "this kernel is not counting memory, so the service's memory cap has no effect." \
      "To turn it on, add cgroup_enable=memory to the line in /boot/firmware/cmdline.txt, and reboot."
  fi
}

advise_on_card() {
  say "" "The card is ready. Unmount it, and boot the board from it." \
    "If the card has no Node, the board gets it with apt, and tries every 30 seconds until it has a network." \
    "Until you unmount it, the config can be edited at $ROOT$CONFIG."
}

advise_here() {
  say "" "Ferrule $RELEASE is running." "" "Next:"
  grep -q '^[[:space:]]*\[\[upstream\]\]' "$CONFIG" ||
    say "  Name your cloud broker under [[upstream]] in $CONFIG. No reading leaves the board until you do."
  say "  Plug in a USB sensor. One on the GPIO pins needs a [[device]] in $CONFIG." \
    "  sudo ferrule status              shows the devices and the link to the cloud" \
    "  sudo ferrule doctor              finds out why data does not arrive" \
    "  sudo systemctl reload ferrule    applies a change to the config" \
    "  journalctl -u ferrule -f         follows the log"
  [ -z "$(linked_release previous)" ] ||
    say "To go back to $(linked_release previous): sudo $PREFIX/current/install.sh --rollback"
}
