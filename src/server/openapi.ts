import { z } from 'zod';
import { outlineOf } from '../config/outline.js';
import { VERSION } from '../core/package.js';
import { FORMAT_NAMES, FORMATS } from '../intel/formats/index.js';
import { lookupResult } from '../intel/lookup.js';
import { exportQuery, findingsQuery, flaggedQuery, historyQuery, lookupBody, lookupQuery } from './intel-requests.js';

const json = (schema: object): object => ({ 'application/json': { schema } });
const result = { $ref: '#/components/schemas/LookupResult' };
const results = (items: object): object =>
  json({ type: 'object', required: ['results'], properties: { results: { type: 'array', items } } });

function parametersOf(query: z.ZodType): object[] {
  const { properties = {}, required = [] } = outlineOf(query);
  return Object.entries(properties).map(([name, schema]) => ({
    name,
    in: 'query',
    required: required.includes(name),
    description: schema.description,
    schema,
  }));
}

function operation(operationId: string, summary: string, content: object, more: object = {}): object {
  const error = json({ type: 'object', required: ['error'], properties: { error: { type: 'string' } } });
  return {
    operationId,
    summary,
    ...more,
    responses: { 200: { description: summary, content }, default: { description: 'Why not', content: error } },
  };
}

export function openApiDocument(): object {
  const format = { name: 'format', in: 'path', required: true, schema: { enum: FORMAT_NAMES } };
  const exports = Object.fromEntries(Object.values(FORMATS).map(({ mediaType }) => [mediaType, {}]));
  return {
    openapi: '3.1.0',
    info: { title: 'threatweir', version: VERSION, description: 'Every route needs a token with the scope intel.' },
    security: [{ bearer: [] }, { basic: [] }],
    paths: {
      '/v1/lookup': {
        get: operation('lookUp', 'All that is known of one value. A miss has found: false.', json(result), {
          parameters: parametersOf(lookupQuery),
        }),
        post: operation('lookUpMany', 'One result for each value, in their order', results(result), {
          parameters: parametersOf(historyQuery),
          requestBody: { required: true, content: json(outlineOf(lookupBody)) },
        }),
      },
      '/v1/export/{format}': {
        get: operation('export', 'The indicators, as a stream', exports, { parameters: [format, ...parametersOf(exportQuery)] }),
      },
      '/v1/findings': {
        get: operation(
          'findings',
          'Files that a Worker let pass and that turned out bad, in the order in which they were found',
          results({ type: 'object' }),
          {
            parameters: parametersOf(findingsQuery),
          },
        ),
      },
      '/v1/flagged-later': {
        get: operation('flaggedLater', 'Files that a Worker saw before a feed listed them', results({ type: 'object' }), {
          parameters: parametersOf(flaggedQuery),
        }),
      },
      '/v1/misp/manifest.json': { get: operation('mispManifest', "The MISP feed's events", json({ type: 'object' })) },
      '/v1/misp/hashes.csv': {
        get: operation('mispHashes', "The MD5 of each of its values, with its event's UUID", { 'text/csv': {} }),
      },
      '/v1/misp/{uuid}.json': {
        get: operation('mispEvent', 'One of its events', json({ type: 'object' }), {
          parameters: [{ name: 'uuid', in: 'path', required: true, schema: { type: 'string', format: 'uuid' } }],
        }),
      },
      '/v1/openapi.json': { get: operation('openApi', 'This document', json({ type: 'object' })) },
    },
    components: {
      schemas: { LookupResult: z.toJSONSchema(lookupResult, { io: 'input' }) },
      securitySchemes: { bearer: { type: 'http', scheme: 'bearer' }, basic: { type: 'http', scheme: 'basic' } },
    },
  };
}
