import { test } from 'vitest';
import { Campaign, FAULTS } from './campaign.js';
import { OUR_CLOCKS, SIGNALS } from './faults.js';
import { DISK_FAULTS, mountSmallDisk } from './full-disk.js';

test('everything lands once on the embedded backends, through a full disk', async () => {
  const campaign = await Campaign.start({ names: ['a'], prepare: ({ data_dir }) => mountSmallDisk(data_dir) });
  await campaign.run([[...DISK_FAULTS, ...SIGNALS], OUR_CLOCKS], FAULTS / 10);
});
