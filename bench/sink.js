import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import { from as copyFrom, to as copyTo } from 'pg-copy-streams';
import { detections } from '../dist/records/detection.js';
import { withFeed } from './support/feed.js';
import { sideBySide, timed } from './support/figures.js';
import { start } from './support/process.js';
import { settle, withDeployment } from './support/stack.js';

const TARGET = `threatweir.detections (${Object.keys(detections.columns)})`;

export function measureSink({ runs, directory, count }) {
  return withFeed({ directory, count }, (source) =>
    withDeployment(source, async (deployment) => {
      await deployment.start(['run', '--once', '--roles', 'sources']).ended;
      const rows = join(directory, 'rows.tsv');
      const client = new pg.Client(deployment.url);
      await client.connect();
      await client.query("SET threatweir.migration = 'latest'");
      async function fromEmpty(load) {
        await client.query('TRUNCATE threatweir.detections, threatweir.indicator_queue');
        await settle();
        const seconds = await load();
        await deployment.expectRows('detections', count);
        return { seconds, rate: count / seconds };
      }
      return sideBySide(runs, {
        async sink() {
          const figures = await fromEmpty(async () =>
            Number((await start(['bench/programs/drain.js', deployment.file]).ended).output),
          );
          // In the order of the primary key, which is the best that a COPY could hope for.
          const ordered = `SELECT ${Object.keys(detections.columns)} FROM threatweir.detections ORDER BY event_id`;
          await pipeline(client.query(copyTo(`COPY (${ordered}) TO STDOUT`)), createWriteStream(rows));
          return figures;
        },
        copy: () =>
          fromEmpty(() => timed(() => pipeline(createReadStream(rows), client.query(copyFrom(`COPY ${TARGET} FROM STDIN`))))),
      }).finally(() => client.end());
    }),
  );
}
