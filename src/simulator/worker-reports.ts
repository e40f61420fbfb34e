// The content of a simulated Worker's reports.
import { SeededRandom } from './seeded-random.js';

export interface Task {
  id: number;
  submitted: number;
  /** When the task's processing ends or ended. Infinity for a task that is stuck in the queue. */
  processedAt: number;
  label?: string;
  customData?: unknown;
  fileName?: string;
  /** The hashes of the file, if one was really uploaded. */
  hashes?: Record<string, string>;
  /** The submitted file's classification. Default: a random one. */
  classification?: number;
  /** The number of files: the submitted one and those unpacked from it. */
  files?: number;
  /** If true, the task is listed as processed while its `tc_report` is still null. */
  unsaved?: boolean;
}

export interface SimulatedFile {
  name: string;
  hashes: Record<string, string>;
  size: number;
  /** 0 unknown, 1 goodware, 2 suspicious, 3 malicious. */
  classification: number;
  threat?: string;
}

export function filesOf(seed: number, worker: string, task: Task): SimulatedFile[] {
  const random = new SeededRandom(seed, worker, task.id, task.submitted);
  const count = task.files ?? (random.chance(0.7) ? 1 : random.between(2, 6));
  return Array.from({ length: count }, (_, index) => {
    const drawn = random.pick([0, 1, 1, 1, 1, 1, 2, 3]);
    const classification = index === 0 ? (task.classification ?? drawn) : drawn;
    const madeUp = {
      sha256: random.hash('sha256', `${index}`),
      md5: random.hash('md5', `${index}`),
      sha1: random.hash('sha1', `${index}`),
    };
    return {
      name: (index === 0 && task.fileName) || `sample-${task.id}-${index}.${random.pick(['exe', 'dll', 'docx', 'js'])}`,
      hashes: (index === 0 && task.hashes) || madeUp,
      size: random.between(500, 5_000_000),
      classification,
      threat:
        classification >= 2
          ? `Win32.${random.pick(['Ransomware.ExampleLocker', 'Infostealer.MockStealer', 'Backdoor.FauxRAT'])}`
          : undefined,
    };
  });
}

/** A small report names each file and its verdict, a medium one describes it, and a large one says why. */
export function renderFiles(files: SimulatedFile[], query: URLSearchParams): object[] {
  const type = query.get('report_type') || (['1', 'true'].includes(query.get('full') ?? '') ? 'large' : 'medium');
  const shown = [...files.entries()]
    .filter(([index]) => index === 0 || query.get('top_container_only') !== 'true')
    .filter(([, { classification }]) => classification >= 2 || query.get('malicious_only') !== 'true');
  return shown.map(([index, { name, hashes, size, classification, threat }]) => {
    const finding = { classification, factor: threat ? 4 : 0, rca_factor: threat ? 9 : 0, result: threat };
    const named = Object.entries(hashes).map(([algorithm, value]) => ({ name: algorithm, value }));
    const described = type !== 'small' && {
      file_path: index === 0 ? name : `${files[0]?.name}/${name}`,
      file_type: 'PE',
      file_subtype: 'Exe',
      size,
      entropy: 6.5,
    };
    return {
      index,
      parent: index === 0 ? undefined : 0,
      info: { file: { file_name: name, ...described, hashes: named } },
      classification: {
        ...finding,
        propagated: false,
        scan_results: type === 'small' ? undefined : [{ ...finding, name: 'Simulated engine', type: 'internal' }],
      },
      indicators: type === 'large' ? [{ category: 4, priority: 3, description: 'Does something that was made up.' }] : undefined,
    };
  });
}
