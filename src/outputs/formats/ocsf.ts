// The class OSINT Inventory Info of OCSF 1.8.
import type { ExportType } from '../../config/export-filter.js';
import { VERSION } from '../../core/package.js';
import { tlpOf, type Indicator } from '../../intel/indicator.js';
import { hashesOf } from '../../intel/subjects/file.js';
import { byType } from '../../intel/subjects/index.js';
import { idOf, PROVIDER, summaryOf, unlessEmpty, type RenderOptions } from './format.js';

const TYPE_IDS = { ip: 1, domain: 2, hash: 4, url: 5 };

const valuesOf = byType<object[], [ExportType?]>({
  file: (file, only) => hashesOf(file, only).map(({ type, hash }) => ({ type_id: TYPE_IDS.hash, value: hash, name: type })),
  url: ({ value }) => [{ type_id: TYPE_IDS.url, value }],
  domain: ({ value }) => [{ type_id: TYPE_IDS.domain, value }],
  ip: ({ value }) => [{ type_id: TYPE_IDS.ip, value, subnet: value.includes('/') ? value : undefined }],
});

const msOf = (time: string | null): number | undefined => (time === null ? undefined : Date.parse(time));

export function ocsfEvent(indicator: Indicator, { tlp, now, type }: RenderOptions): object {
  const { subject, verdict, families, actors, cves, first_seen, last_seen, active_until } = indicator;
  const malicious = verdict === 'malicious';
  const common = {
    desc: summaryOf(indicator),
    confidence_id: malicious ? 3 : 2,
    tlp: tlpOf(indicator, tlp).replace('+', ' '),
    vendor_name: PROVIDER,
    labels: [verdict, ...families],
    created_time: msOf(first_seen),
    modified_time: msOf(last_seen),
    expiration_time: msOf(active_until),
    malware: unlessEmpty(families.map((name) => ({ name, classification_ids: [0] }))),
    threat_actor: actors[0] && { name: actors[0] },
    vulnerabilities: unlessEmpty(cves.map((uid) => ({ cve: { uid } }))),
  };
  return {
    category_uid: 5,
    class_uid: 5021,
    activity_id: 2,
    type_uid: 502102,
    severity_id: malicious ? 4 : 3,
    time: msOf(now),
    metadata: { version: '1.8.0', uid: idOf(indicator), product: { name: PROVIDER, vendor_name: PROVIDER, version: VERSION } },
    osint: valuesOf(subject, type).map((value) => ({ ...value, ...common })),
  };
}
