import { Heading } from "../components/common.js";
import { DeadLetters } from "../components/dead-letters.js";
import { Feeds, useFeeds } from "../components/feeds.js";
import { Import } from "../components/import.js";
import { Export, Forget } from "../components/user-data.js";
import { html } from "../html.js";

function OperatorData({ identity, route }) {
  const feeds = useFeeds();
  return html`
    <div class="split even">
      <${Import} identity=${identity} user=${route.user} onSubscribed=${feeds.reload} />
      <div class="stack"><${Export} identity=${identity} /><${Forget} identity=${identity} /></div>
    </div>
    <${Feeds} feeds=${feeds} />
    <${DeadLetters} />
  `;
}

const UserData = ({ identity }) => html`
  <div class="split even">
    <${Import} identity=${identity} />
    <div class="stack"><${Export} identity=${identity} /><${Forget} identity=${identity} /></div>
  </div>
`;

export const Data = (props) => html`
  <${Heading} title=${props.title} description="Import, export and erase data." />
  <${props.identity.kind === "operator" ? OperatorData : UserData} ...${props} />
`;
