import { z } from 'zod';
import * as option from '../core/options.js';

export const auditOptions = z.strictObject({
  settle: option
    .duration('1s', '1d')
    .prefault('2m')
    .describe('How old a raw object must be before it is audited. The audit looks for new ones twice in this time.'),
  history: option
    .duration('1d', '36500d')
    .optional()
    .describe('How far back it goes. Set it if older raw objects expire or go to cold storage.'),
});
