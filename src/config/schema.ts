import { z } from 'zod';
import { cloudOptions, wireNamesOptions } from '../api/options.js';
import { postgresOptions } from '../backends/database/postgres-options.js';
import { s3Options } from '../backends/objects/s3-options.js';
import { kafkaOptions } from '../backends/topics/kafka-options.js';
import { LOG_LEVELS } from '../core/log.js';
import * as option from '../core/options.js';
import { lakeOptions } from '../sinks/lake.js';
import { SOURCES } from '../sources/index.js';
import { serverOptions } from './server.js';

const sourceSections = Object.entries(SOURCES).map(([name, { options }]) => [name, options.optional()] as const);

export const configSchema = z.strictObject({
  data_dir: option.path.default('./data').describe('Where the embedded backends keep their files.'),
  log_level: z.enum(LOG_LEVELS).default('info').describe('debug, info, warn, error or silent.'),
  takeover: option.duration('2s', '10m').prefault('20s').describe('How long a silent process keeps its streams and partitions.'),
  outage_limit: option
    .duration('1s', '1d')
    .prefault('2m')
    .describe('How long `run --once` waits out an outage of a backend. `run` waits for ever.'),
  postgres: postgresOptions.optional().describe('Omit it for the embedded PGlite.'),
  kafka: kafkaOptions.optional().describe('Omit it to keep the topics in the database.'),
  s3: s3Options.optional().describe('Omit it to keep the objects in data_dir/objects.'),
  lake: lakeOptions.prefault({}).describe('When the lake sink writes.'),
  wire_names: wireNamesOptions.prefault({}).describe('The words that differ between deployments of the service.'),
  cloud: cloudOptions.optional().describe('The threat-intelligence cloud.'),
  sources: z.strictObject(Object.fromEntries(sourceSections)).prefault({}).describe('A source runs when its key is present.'),
  server: serverOptions.prefault({}).describe('The HTTP server of `run`.'),
});

export type Config = z.infer<typeof configSchema>;
