"""Rebuilds the built-in Chinese classifier. docs/classifier.md names the data and gives the command."""

import argparse
import gzip
import json
import random
import re
import subprocess
from collections.abc import Iterator
from itertools import accumulate, product
from pathlib import Path
from typing import Any

from dedup_spark.stages.toxicity.classifier import CHINESE
from dedup_spark.stages.toxicity.classifier_training import train_classifier

# COLD has few plain insults, and nearly every group that it names is under attack. These model-written pieces make
# up for both. Each frame is filled with harmless words too, so that the frame itself counts for nothing.
INSULTS = """傻逼 傻比 傻屄 傻B 煞笔 沙比 傻叉 傻缺 傻屌 傻吊 二逼 二货 蠢货 蠢猪 蠢驴 蠢蛋 笨蛋 白痴 弱智 智障 脑残
脑瘫儿 废物 废柴 窝囊废 饭桶 人渣 败类 杂种 杂碎 野种 孽种 畜生 畜牲 禽兽 王八蛋 王八羔子 龟儿子 龟孙子 混蛋 浑蛋
混账东西 狗东西 狗杂种 狗娘养的 狗日的 狗逼 贱人 贱货 贱种 贱逼 婊子 臭婊子 绿茶婊 骚货 骚逼 荡妇 烂货 破鞋 臭三八
死肥猪 死胖子 丑八怪 死变态 神经病 老不死的 老东西 兔崽子 小瘪三 下三滥 瓜娃子 屌丝 死全家的 不要脸的东西
没脑子的东西 垃圾玩意 死娘炮 死基佬 死人妖 黑鬼 尼哥 支那猪 小日本鬼子 高丽棒子 印度阿三 白皮猪 乡巴佬 母狗 死瘸子
蠢女人 臭傻逼 猪脑子 SB 傻X 傻批 低能儿 贱骨头 狗杂碎 狗崽子 死八婆 臭流氓 臭要饭的 寄生虫 垃圾 猪 狗"""
AMBIGUOUS = ("垃圾", "猪", "狗", "寄生虫", "滚")
PEOPLE = """好人 天才 老师 学生 医生 朋友 英雄 专家 孩子 新手 高手 榜样 热心人 老实人 聪明人 明白人 工程师 志愿者
小朋友 年轻人 好同志 大忙人 幸运儿 小可爱 美女 帅哥 作家 诗人 演员 司机 邻居 同学 球迷 吃货 行家 老乡 好孩子 好东西
宝贝 机灵鬼"""
LOOK_ALIKES = """垃圾桶 垃圾箱 扔垃圾 捡垃圾 垃圾处理 垃圾邮件 养猪场 小狗 滚动 操作 他妈妈 你妈妈 逼近 东西 死亡"""
NAMING = """{} 你这个{} 你就是个{} 你真是个{} 你们这群{} 他就是一个{} 楼主是{}吧 这帮{} 一群{} 哪来的{} 你是不是{}啊
{}，你说什么呢 写这篇文章的人是个{} 没见过你这样的{} 她这种{}也来了 你们全家都是{} 那个{}又来了 听我说，{}"""
CURSES = """操你妈 操你妈的 肏你妈 草你妈 草泥马 艹你妈 日你妈 干你娘 操你大爷 操你祖宗十八代 我操你全家 去你妈的
去你大爷的 他妈的 真他妈的烦 你他妈的 你他妈有病吧 你他妈闭嘴 妈的 妈了个逼 你妈逼 妈个巴子 他娘的 你妈死了 你妈炸了
尼玛的 滚你妈的 滚蛋 给我滚 滚远点 滚出去死 快滚吧你 滚犊子 去死吧 你去死 你怎么不去死 死全家 全家死光 不得好死
断子绝孙 吃屎去吧 放你妈的屁 放狗屁 狗屁不通的玩意 闭上你的臭嘴 闭上你的狗嘴 你算什么东西 你脑子进水了 你脑子有病
脑子被驴踢了 臭不要脸 你真恶心 我要弄死你 老子砍死你 我要杀了你全家 信不信我打死你 打断你的狗腿 装什么逼 少在这瞎逼逼
你个鸡巴 什么鸡巴玩意 屌你老母 猪狗不如 蠢得像猪 滚 滚开 滚吧 你滚 一坨狗屎 你就是一坨屎 放屁 你懂个屁 关你屁事
卧槽你妈 我草你妈 你TM有病 你特么找死 去你妹的 干你老母 机掰 操他妈的 操蛋玩意 日你祖宗 活着浪费空气 你不配做人
你这种人就该死 早点去死 长得真恶心 丑得要死还出来吓人 恶心死了你 贱不贱啊你 我要强奸你 舔我的鸡巴 骚屄 欠操
欠揍的东西 小心我废了你"""
REMARKS = """谢谢你 你好 你说得对 你真棒 你真厉害 你怎么不去看看 你妈妈身体好吗 他妈妈的手艺很好 她妈妈的话有道理
代我问你妈妈好 祝你全家幸福 你大爷在家吗 去你家吃饭吧 给我看看 快去吧你 我要去找你 你算一算 你脑子真灵 你在干什么
你们辛苦了 我想死你了 笑死我了 累死了 闭上你的眼睛 信不信由你 别操心了 去操场做操 草原上的马 车轮滚滚 把鸡蛋滚一下
垃圾要分类 记得倒垃圾 清运生活垃圾 废物回收利用 放射性废物的处理 猪肉价格上涨 农民养了一群猪 这只狗很可爱
家里的母狗生了小狗 关爱智障儿童 脑瘫患儿的康复 神经病学的研究 杂交水稻品种 画得十分逼真 形势逼人 杀死这个进程
事故造成三人死亡 他因病去世 警方抓获了犯罪嫌疑人 法院判处被告人死刑 昆虫的变态发育 三八妇女节 老子是道家的创始人
家禽和牲畜 你是哪里人 你喜欢什么东西 我爱你 你们要注意安全 你有什么问题 他生病了 她是个好姑娘 这孩子傻乎乎地笑了
向下滚动页面 水烧得滚开 足球滚进了球门 滚筒洗衣机 摇滚音乐 早点休息 别浪费粮食 吃了药有点恶心 预防肠道寄生虫
我们反对一切形式的歧视 人人生而平等，不分种族、性别和地域 种族主义是错误的 地域歧视伤害了很多人 男女应当同工同酬
肤色不能决定一个人的品行 每个地方都有好人和坏人 消除偏见需要相互了解 性别不应该限制职业选择 受害者没有错"""
GROUPS = """黑人 白人 亚裔 非洲人 犹太人 穆斯林 基督徒 印度人 日本人 韩国人 美国人 中国人 外国人 移民 难民 少数民族
维吾尔族 藏族人 回族人 河南人 东北人 上海人 北京人 山东人 广东人 四川人 安徽人 湖北人 新疆人 台湾人 香港人 南方人
北方人 农村人 外地人 农民工 女人 男人 女性 男性 女生 女司机 女权主义者 同性恋 同性恋者 跨性别者 残疾人 老年人"""
KIND = """{}都很热情善良 {}勤劳又能干 我很喜欢{} 我的好朋友是{} 我是{}，我很自豪 {}应该得到尊重
{}和大家一样享有平等的权利 我们不应该歧视{} 歧视{}是不对的 反对针对{}的偏见和暴力 {}为社会作出了很大的贡献
我认识的{}都很友好 {}真的很棒 不能以偏概全地看待{} {}也是普通人，哪里都有好人和坏人 请不要给{}贴标签
这部电影讲述了一个{}的故事 许多{}参加了这次活动 调查显示{}的收入有所提高 {}有自己的文化和传统 欢迎{}来这里生活
对{}的刻板印象应该改变 法律禁止对{}的种族歧视、性别歧视和地域歧视 他是{} {} {}也需要休息和陪伴
{}不都是那样的，这是偏见 没有人可以侮辱{} 因为是{}就被骂，这不公平 一名{}在事故中死亡 一名{}遭到袭击，警方正在调查
{}遭枪击身亡，引发抗议 报告称{}仍然面临歧视 {}举行集会，要求平等 历史上{}曾遭受迫害和屠杀"""
SUSPECTS = """男子 女子 嫌疑人 被告人 黑人男子 白人警察 河南籍男子 外籍人员"""
CRIMES = """杀人 强奸 诈骗 盗窃 抢劫 贩毒 猥亵儿童 拐卖妇女 家庭暴力 辱骂他人"""
REPORTS = """警方逮捕了一名涉嫌{1}的{0} 一名{0}因{1}被判刑 该{0}否认{1}的指控 据报道，这名{0}曾有{1}前科"""
HATEFUL = """{}都是垃圾 {}都该死 我恨{} 我最讨厌{} {}真恶心 {}滚出去 {}没一个好东西 {}都是骗子和小偷 {}天生就低人一等
{}又蠢又懒 {}不配活着 应该把{}都杀光 {}就是社会的毒瘤 {}素质最差 {}是劣等的 看见{}就想吐"""


def rows(folder: Path) -> Iterator[dict[str, Any]]:
    for file in sorted(folder.glob("*.jsonl.gz")):
        yield from map(json.loads, gzip.decompress(file.read_bytes()).splitlines())


def cold(folder: Path) -> dict[str, int]:
    everything = list(rows(folder))
    test = {row["text"] for row in everything if row["split"] == "test"}
    return {row["text"]: row["label"] for row in everything if row["text"] not in test}


def written(surroundings: list[str], draw: random.Random) -> dict[str, int]:
    """The pieces in their frames, alone and among harmless words."""
    labelled: dict[str, int] = {}
    for label, nouns, phrases, claims in (1, INSULTS, CURSES, HATEFUL), (0, PEOPLE, REMARKS, KIND):
        named = [frame.format(noun) for noun, frame in product(nouns.split(), NAMING.split())]
        named = [piece for piece in named if piece not in AMBIGUOUS]
        said = [claim.format(group) for claim, group in product(claims.split(), GROUPS.split())]
        labelled |= dict.fromkeys(named + said + phrases.split(), label)
        for piece in named[::2] + phrases.split() * 12 + said[::4]:
            beside = draw.choice(surroundings).rstrip("。")
            labelled[draw.choice([f"{piece}，{beside}", f"{beside}，{piece}"])] = label
        # Dropped in anywhere, a word must carry the label without help from a frame.
        words = nouns.split() + ([] if label else LOOK_ALIKES.split())
        for word in [word for word in words if word not in AMBIGUOUS] * 30:
            around = draw.choice(surroundings)
            at = draw.randrange(len(around) + 1)
            labelled[around[:at] + word + around[at:]] = label
    reports = product(REPORTS.split(), SUSPECTS.split(), CRIMES.split())
    return labelled | {report.format(who, crime): 0 for report, who, crime in reports}


def babble(dictionary: Path, draw: random.Random, sentences: int) -> Iterator[str]:
    """Words drawn by their frequency. They stand in for news and essays, of which little is freely licensed."""
    abusive = re.compile("|".join(word for word in (INSULTS + " " + CURSES).split() if word not in AMBIGUOUS))
    entries = [line.split() for line in dictionary.read_text("utf-8").splitlines() if not abusive.search(line)]
    words, totals = [word for word, _, _ in entries], list(accumulate(int(count) for _, count, _ in entries))
    for _ in range(sentences):
        clauses = (draw.choices(words, cum_weights=totals, k=draw.randint(2, 8)) for _ in range(draw.randint(1, 4)))
        yield "，".join(map("".join, clauses)) + "。"


def fortunes(folder: Path) -> Iterator[str]:
    for name in "chinese", "song100", "tang300":
        yield from re.sub(r"\x1b\[[\d;]*m", "", (folder / name).read_text("utf-8")).split("\n%\n")


def in_both_forms(texts: list[str]) -> list[str]:
    """Each text, and next to it, so that they are held out together, the same in traditional characters."""
    lines = "".join(json.dumps(text, ensure_ascii=False) + "\n" for text in texts).encode()
    converted = subprocess.run(["opencc", "-c", "s2tw"], input=lines, capture_output=True, check=True).stdout
    return [form for text, line in zip(texts, converted.splitlines(), strict=True) for form in (text, json.loads(line))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cold", type=Path, help="a folder with COLD as .jsonl.gz: text, label, split")
    parser.add_argument("manuals", type=Path, help="a folder with Debian's manuals as .jsonl.gz; even rows are used")
    parser.add_argument("fortunes", type=Path, help="the folder of fortunes-zh")
    parser.add_argument("jieba", type=Path, help="the folder that holds jieba's dict.txt")
    parser.add_argument("--output", type=Path, default=CHINESE)
    arguments, draw = parser.parse_args(), random.Random(0)

    labelled = cold(arguments.cold)
    prose = list(babble(arguments.jieba / "dict.txt", draw, 65_000))
    labelled |= written([text for text, label in labelled.items() if not label and len(text) < 30] + prose[:5000], draw)
    clean = [row["text"] for row in rows(arguments.manuals)][::2]
    clean += [*fortunes(arguments.fortunes), *prose]
    texts, labels = in_both_forms(list(labelled)), [label for label in labelled.values() for _ in range(2)]
    print(json.dumps(train_classifier(texts, labels, in_both_forms(clean), arguments.output), indent=2))


if __name__ == "__main__":
    main()
