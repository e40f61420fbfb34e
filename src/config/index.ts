import { configSchema, type Config } from './schema.js';
import { loadYamlFile } from './yaml-file.js';

export type { Config };

export function loadConfig(file: string, environment = process.env): Config {
  return loadYamlFile(file, configSchema, 'Write one with `threatweir init`, or name yours with --config.', environment);
}

/** The contract whose figures this deployment reads. */
export const accountOf = ({ cloud }: Config): string => cloud?.account ?? 'default';
