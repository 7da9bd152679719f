import type { Part } from '../part.ts';
import type { Services } from '../services.ts';

export function storagePart({ storage, folder, logger }: Services): Part {
  let warnings: string[] = [];
  return {
    apply: async (config) => {
      const fix = 'Put data_dir on a disk, or set storage.memory = true.';
      const inMemory = `the data folder ${folder.path} is in RAM, so a power cut loses all that waits in it. ${fix}`;
      warnings = folder.isInMemory && !config.storage.memory ? [inMemory] : [];
      for (const warning of warnings) logger.warn(warning);
    },
    warnings: () => warnings,
    status: () => {
      const { bytesWritten, syncs, damagedBytes } = storage.context.totals;
      const sizes = { quota_bytes: storage.quotaBytes, used_bytes: storage.usedBytes };
      return {
        storage: { path: folder.path, ...sizes, bytes_written: bytesWritten, syncs, damaged_bytes: damagedBytes },
      };
    },
  };
}
