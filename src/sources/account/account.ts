import { z } from 'zod';
import type { ListingType } from '../../api/cloud/listings.js';
import { ManagementApi } from '../../api/cloud/management.js';
import * as option from '../../core/options.js';
import { pollListing } from './listing.js';
import type { SourceType } from '../source.js';

const options = z
  .strictObject({ schedule: option.schedule('30 * * * *') })
  .describe('Polls the company, its users, licences, limits and alerts.');

const TYPES: ListingType[] = ['company', 'users', 'licences', 'limits', 'alerts'];

export const account: SourceType<z.infer<typeof options>> = {
  options,
  create({ schedule }, context) {
    const cloud = context.cloud();
    const prefix = `${cloud.account}/`;
    return {
      schedule,
      concurrency: 1,
      streams: TYPES.map((type) => prefix + type),
      poll: (stream, cursor, signal) => pollListing(cloud, stream.slice(prefix.length) as ListingType, cursor, signal),
      checks: { account: async () => `the company ${(await new ManagementApi(cloud).company()).name}` },
    };
  },
};
