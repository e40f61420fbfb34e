// What users call. A job in `whole` has to read or write the whole store. One in `fixed` should take as long on any store.
// A word such as {hash} stands for a value of `samplesOf`, and what is in double quotes is one argument. The commands run in this order.

export const COMMANDS = {
  fixed: [
    'query "SELECT 1"',
    ...['status', 'doctor', 'migrate', 'changes', 'findings list', 'flagged-later', 'destinations status'],
    ...['lookup {hash}', 'lookup {url}', 'lookup Family0', 'lookup 45.0.0.0/16', 'lookup {hash} --history'],
    ...['hunt {log}', 'enrich {log} --output {output}'],
    ...['allow add {hash} --reason survey', 'allow list', 'allow remove {hash}'],
    ...['indicators add one.example --source soc', 'indicators import {list} --source soc', 'indicators list --source soc'],
    ...[
      'indicators remove one.example --source soc',
      'gaps list',
      'gaps show {gap}',
      'dead-letters list',
      'dead-letters show {letter}',
    ],
    ...['gaps acknowledge {gap}', 'dead-letters discard {letter}', 'billing forecast', 'lake status', 'lake ddl --engine duckdb'],
    ...[
      `lake query "SELECT count(*) FROM detections WHERE dt = '{day}'"`,
      'backfill family_feed --from 2d --to 1d --stream Family1',
    ],
    ...[
      'account company',
      'account licences',
      'account users list',
      'url report {url}',
      'url latest',
      'samples delete {hash} --dry-run',
    ],
    ...['worker status', 'worker stats', 'worker metrics', 'erase --task {task} --yes', 'destinations resend siem'],
  ],
  whole: [
    ...['run --once', 'lake compact', 'audit', 'replay', 'erase --containing sender-3@example.org --yes', 'worker tasks list'],
    ...['csv', 'ecs', 'stix', 'ocsf', 'edl --type domain'].map((format) => `export --format ${format} --output {output}`),
    ...['report', 'close --yes', 'rerate --yes --reason survey'].map((action) => `billing ${action} --month {month}`),
    'lake query "SELECT count(*) FROM indicators"',
  ],
};

const TAXII = '/taxii2/intel/collections';
const PANELS = 'billing dead-letters destinations detections/30d feeds findings fleet gaps health quotas scopes sinks sources';

export const ROUTES = {
  fixed: [
    ...['/readyz', '/healthz', '/', '/metrics', '/v1/openapi.json', '/v1/changes', '/v1/findings', '/v1/flagged-later'],
    ...[
      '/v1/lookup?q={hash}',
      '/v1/lookup?q={url}',
      '/v1/lookup?q=Family0',
      '/v1/lookup/list?q=Family0',
      '/v1/lookup?q={hash}&history=true',
    ],
    ...PANELS.split(' ').map((panel) => `/v1/console/${panel}`),
    ...[
      '/v1/billing/months',
      '/v1/billing/forecast',
      '/iceberg/v1/config',
      '/iceberg/v1/namespaces/threatweir/tables/detections',
    ],
    ...[TAXII, `${TAXII}/files/objects?limit=100`, `${TAXII}/files/manifest?limit=100`],
  ],
  whole: [
    '/v1/export/csv',
    // Its headers count what the whole list would lack.
    '/v1/export/csv?limit=100',
    '/v1/export/edl?type=ip',
    '/v1/misp/manifest.json',
    '/v1/misp/hashes.csv',
    '/v1/billing/statements/{month}',
  ],
};
