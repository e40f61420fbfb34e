// The index template of a destination's indicators or findings. It uses only the types that Elasticsearch and OpenSearch both have.

/** A term may have 32,766 bytes, and a character four. A longer value is stored, and cannot be searched for. */
const KEYWORD = { type: 'keyword', ignore_above: 8191 };

const DATES = [
  '@timestamp',
  'event.end',
  'threat.indicator.first_seen',
  'threat.indicator.last_seen',
  'threat.indicator.modified_at',
];

/** The fields that the indices of earlier releases lack. Elastic's stock rules warn of any index under `logs-*` without the first. */
export const LATER_FIELDS = { 'event.ingested': { type: 'date' }, 'threat.indicator.ip': { type: 'ip' } };

/** It outranks Elasticsearch's own template for `logs-*-*`, which would make a data stream, where nothing can be deleted. */
const PRIORITY = 510;

export function indexTemplate(index: string): object {
  return {
    index_patterns: [index],
    priority: PRIORITY,
    _meta: { managed_by: 'threatweir' },
    template: {
      mappings: {
        date_detection: false,
        dynamic_templates: [{ strings: { match_mapping_type: 'string', mapping: KEYWORD } }],
        properties: {
          ...Object.fromEntries(DATES.map((name) => [name, { type: 'date' }])),
          ...LATER_FIELDS,
          'threat.indicator.file.size': { type: 'long' },
          // A finding's custom data has any shape.
          threatweir: { type: 'object', enabled: false },
        },
      },
    },
  };
}
