import { z } from 'zod';
import * as option from '../core/options.js';
import { tlpOption } from '../records/marking.js';

const topic = option.text.regex(/^[\w.-]{1,249}$/, 'may hold only letters, digits, dots, dashes and underscores');

/** How closely a log's URL must resemble a bad one. Each level includes those before it. */
export const MATCH_LEVELS = ['exact', 'near', 'host'] as const;
export type MatchLevel = (typeof MATCH_LEVELS)[number];

const enrichment = z.strictObject({
  from: topic.describe('Your topic of log events, each a JSON object.'),
  to: topic.describe('Where they go, enriched. It is created if it is missing.'),
  fields: z.array(option.text).max(1000).default([]).describe('The fields to search, as dotted paths. Without any, all are.'),
  match: z.enum(MATCH_LEVELS).default('exact').describe('As `enrich --match`.'),
  only_matches: option.flag.prefault(false).describe('Leave out the events that match nothing.'),
});

export const intelOptions = z.strictObject({
  active_for: option
    .duration('1s', '36500d')
    .prefault('90d')
    .describe('How long an indicator is active after the service last saw or listed it.'),
  tlp: tlpOption
    .prefault('amber')
    .describe('The marking of what its source has not marked: clear, green, amber, amber+strict or red.'),
  taxii: option.flag.prefault(true).describe('Serve TAXII and the MISP feed.'),
  indicator_topic: topic.optional().describe('A compacted Kafka topic to keep the active indicators in, as ECS documents.'),
  refresh: option
    .duration('1s', '29d')
    .prefault('7d')
    .describe('How often each is sent to that topic and to Elasticsearch again, with a new @timestamp.'),
  publish_private: option.flag.prefault(false).describe('Put private indicators in TAXII, the MISP feed and that topic too.'),
  enrich: z
    .array(enrichment)
    .max(100)
    .refine((all) => !all.some(({ to }) => all.some(({ from }) => from === to)), 'must not write to a topic that it reads')
    .refine((all) => new Set(all.map(({ from, to }) => `${from}.${to}`)).size === all.length, 'names one pair of topics twice')
    .default([])
    .describe('Kafka topics to enrich continuously.'),
});

export type IntelOptions = z.infer<typeof intelOptions>;
