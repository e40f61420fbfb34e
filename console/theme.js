const THEMES = ['system', 'light', 'dark'];
const KEY = 'threatweir-theme';

/** A browser that blocks storage throws at the mere mention of it. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

export function startTheme() {
  const button = document.getElementById('theme');
  const { dataset } = document.documentElement;
  const announce = () => document.dispatchEvent(new Event('themechange'));

  function apply(theme) {
    dataset.theme = THEMES.includes(theme) ? theme : 'system';
    button.textContent = `Theme: ${dataset.theme}`;
    announce();
  }

  apply(withStorage((storage) => storage.getItem(KEY)));
  button.addEventListener('click', () => {
    apply(THEMES[THEMES.indexOf(dataset.theme) + 1]);
    withStorage((storage) => storage.setItem(KEY, dataset.theme));
  });
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', announce);
}
