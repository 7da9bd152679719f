import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { plugIn } from './serial.ts';
import { tempFolder } from './suite.ts';

export const CH340 = { idVendor: '1a86', idProduct: '7523', product: 'USB Serial' };
export const CP2102 = { idVendor: '10c4', idProduct: 'ea60', product: 'CP2102 USB to UART Bridge', serial: '0001' };
export const FTDI = {
  idVendor: '0403',
  idProduct: '6001',
  manufacturer: 'FTDI',
  product: 'FT232R',
  serial: 'A10KX3Fz',
};

/** A sysfs and a /dev for `FERRULE_SYSROOT`, laid out as the kernel does it, whose ports are pseudo-terminals. */
export function fakeSystem() {
  const root = tempFolder();
  const write = (folder, files) => {
    mkdirSync(join(root, folder), { recursive: true });
    for (const [name, text] of Object.entries(files)) writeFileSync(join(root, folder, name), `${text}\n`);
  };
  const add = (tty, folder) => {
    write(`${folder}/tty/${tty}`, {});
    symlinkSync(join(root, folder), join(root, folder, 'tty', tty, 'device'));
    symlinkSync(join(root, folder, 'tty', tty), join(root, 'sys/class/tty', tty));
    return plugIn(join(root, 'dev', tty));
  };
  write('dev', {});
  write('sys/class/tty/console', { active: 'tty1' });
  return {
    root,
    env: { FERRULE_SYSROOT: root },
    write,
    addUart: (tty) => add(tty, `sys/devices/platform/soc/${tty}.serial`),
    plug(tty, port, attributes, usbInterface = 0) {
      const usb = `sys/devices/platform/usb1/${port}`;
      write(usb, attributes);
      const device = add(tty, `${usb}/${port}:1.${usbInterface}${tty.includes('ACM') ? '' : `/${tty}`}`);
      const unplug = () => {
        rmSync(join(root, 'sys/class/tty', tty));
        rmSync(join(root, usb), { recursive: true });
        device.unplug();
      };
      return { ...device, unplug };
    },
  };
}
