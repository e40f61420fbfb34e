import { z } from 'zod';
import { NOTIFICATIONS_MAX_AGE, UrlApi } from '../../api/cloud/urls.js';
import * as option from '../../core/options.js';
import type { SourceType } from '../source.js';
import { NotificationPoll, STREAM } from './notification-poll.js';

const options = z
  .strictObject({
    start: option.timeSpec.prefault('1d').describe('Where it begins without a checkpoint.'),
    schedule: option.schedule('*/5 * * * *'),
  })
  .describe('Polls the notifications of analysed URLs.');

export const urlNotifications: SourceType<z.infer<typeof options>> = {
  options,
  create({ start, schedule }, context) {
    const api = new UrlApi(context.cloud());
    return {
      schedule,
      concurrency: 1,
      streams: [STREAM.stream],
      poll: (_, cursor, signal) => new NotificationPoll(start, false, context, signal).run(cursor),
      backfill: {
        keptSeconds: NOTIFICATIONS_MAX_AGE,
        read: (_, { from }, cursor, signal) => new NotificationPoll({ at: from }, true, context, signal).run(cursor),
      },
      checks: {
        url_notifications: async () => `${(await api.notifications({})).document.urls.length} in the last hour's first page`,
      },
    };
  },
};
