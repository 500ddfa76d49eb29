import { LabIcon } from '@jupyterlab/ui-components';

function icon(name: string, shapes: string): LabIcon {
  const style = 'class="jp-icon3" style="fill:none" stroke="#616161" stroke-width="2" stroke-linejoin="round"';
  const frame = 'xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24"';
  return new LabIcon({ name: `axon-nb:${name}`, svgstr: `<svg ${frame}><g ${style}>${shapes}</g></svg>` });
}

export const threadsIcon = icon(
  'threads',
  '<circle cx="6" cy="5" r="2.5"/><circle cx="6" cy="19" r="2.5"/><circle cx="18" cy="7.5" r="2.5"/>' +
    '<path d="M6 7.5v9M18 10c0 5-12 2-12 6.5"/>'
);
export const askIcon = icon('ask', '<path d="M3 4h18v13H8l-5 4zM12 7v7M8.5 10.5h7"/>');

export function iconButton(icon: LabIcon | null, title: string, onClick: (event: MouseEvent) => void) {
  const button = Object.assign(document.createElement('button'), { className: 'axon-button', title });
  button.append(icon?.element({ tag: 'span' }) ?? '');
  button.onclick = onClick;
  return button;
}
