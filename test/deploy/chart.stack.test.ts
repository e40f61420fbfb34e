import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { ROLES } from '../../src/app/roles.js';
import { loadConfig } from '../../src/config/index.js';
import { VERSION } from '../../src/core/package.js';
import { temporaryDirectory } from '../support/backends.js';
import { fileOf, validator } from '../support/validators.js';

const CHART = 'deploy/helm/threatweir';
const helm = (...args) => validator('helm', args, { env: { HOME: temporaryDirectory() } });

async function render(...args) {
  return parseAllDocuments(await helm('template', 'intel', CHART, ...args))
    .map((document) => document.toJS())
    .filter(Boolean);
}

/** Lays out a pod's config volume as the kubelet would, and loads the config from there. */
function configOf({ volumes }, resources) {
  const directory = temporaryDirectory();
  for (const { configMap, secret } of volumes.find(({ name }) => name === 'config').projected.sources) {
    const { data } = configMap
      ? resources.find(({ kind, metadata }) => kind === 'ConfigMap' && metadata.name === configMap.name)
      : {};
    for (const { key, path } of (configMap ?? secret).items) {
      mkdirSync(dirname(join(directory, path)), { recursive: true });
      writeFileSync(
        join(directory, path),
        data ? data[key] : key === 'postgres-url' ? 'postgres://me:secret@db.example/x' : `the-secret-${key}\n`,
      );
    }
  }
  return loadConfig(join(directory, 'threatweir.yaml'), {});
}

test.each([
  ['its default values', [], ['sources', 'sinks', 'server']],
  ['the values for AWS', ['--values', `${CHART}/ci/aws-values.yaml`], ROLES],
])('with %s the chart is valid, and threatweir loads the config of each pod', async (_, args, roles) => {
  await helm('lint', '--strict', CHART, ...args);
  const resources = await render(...args);
  const builtIn = resources.filter(({ apiVersion }) => !apiVersion.startsWith('monitoring.'));
  await validator('kubernetes-validate', [
    '--strict',
    fileOf('chart.yaml', builtIn.map((one) => JSON.stringify(one)).join('\n---\n')),
  ]);

  const pods = resources.filter(({ kind }) => ['Deployment', 'Job'].includes(kind)).map(({ spec }) => spec.template.spec);
  expect(pods.map(({ containers }) => containers[0].args.join(' ')).sort()).toEqual(
    ['migrate', ...roles.map((role) => `run --roles ${role}`)].sort(),
  );
  for (const pod of pods) {
    const [config, [container]] = [configOf(pod, resources), pod.containers];
    expect([pod.securityContext.runAsNonRoot, container.securityContext.readOnlyRootFilesystem, container.image]).toEqual([
      true,
      true,
      `threatweir:${VERSION}`,
    ]);
    expect(resources).toContainEqual(
      expect.objectContaining({ kind: 'ServiceAccount', metadata: expect.objectContaining({ name: pod.serviceAccountName }) }),
    );
    if (container.args[0] === 'migrate') continue;
    const { health_listen, listen } = config.server;
    expect(container.ports.map(({ containerPort }) => containerPort)).toEqual([
      health_listen.port,
      ...(container.args[2] === 'server' ? [listen.port] : []),
    ]);
    expect(pod.terminationGracePeriodSeconds).toBeGreaterThan(config.outage_limit);
  }
  expect(resources.filter(({ kind }) => kind === 'PodDisruptionBudget')).toHaveLength(roles.length);
});

test("with Prometheus's operator the chart has our alert rules, and scrapes every role", async () => {
  const resources = await render('--api-versions', 'monitoring.coreos.com/v1');
  const find = (wanted) => resources.find(({ kind }) => kind === wanted);
  expect(find('PrometheusRule').spec, `Copy examples/alerts.yaml to ${CHART}/files/`).toEqual(
    parse(readFileSync('examples/alerts.yaml', 'utf8')),
  );
  const { selector, endpoints } = find('ServiceMonitor').spec;
  const matches = (labels, wanted) => Object.entries(wanted).every(([name, value]) => labels[name] === value);
  const services = resources.filter(({ kind, metadata }) => kind === 'Service' && matches(metadata.labels, selector.matchLabels));
  expect(services).toMatchObject([{ spec: { ports: [{ name: endpoints[0].port }] } }]);
  const scraped = resources.filter(
    ({ spec }) => spec?.template && matches(spec.template.metadata.labels, services[0].spec.selector),
  );
  expect(scraped.map(({ kind }) => kind)).toEqual(['Deployment', 'Deployment', 'Deployment']);
});

test.each([
  ['config.outage_limit=10m', 'at least 660'],
  ['config.postgres=null', 'config.postgres is needed'],
  ['config.intel.enrich[0].from=a', 'roles.enrich.replicas'],
])('the chart refuses %s', async (setting, words) => {
  await expect(render('--set', setting)).rejects.toThrow(words);
});
