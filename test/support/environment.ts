/** Whether an environment variable of the developer's machine could change what a command does, or where it connects. */
export const isMachineSetting = (name) => /proxy$|^AWS_|^THREATWEIR_|^npm_/i.test(name);
